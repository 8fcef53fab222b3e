// The files of a definition, its Python and its tests: choosing, adding and removing one. It edits them in place.

import { ask } from "./dialog.js";
import { fill, h } from "./dom.js";
import { field, iconButton } from "./parts.js";
import { isGenerated, programFiles } from "./python.js";

export class FileTabs {
  element = h("div.files", { role: "group", "aria-label": "Files" });
  current = null;
  #definition;
  #python;
  #options;

  /** `options.tests` is a file of tests, or null. `onOpen(file, kind)` gets what `kind` gives. */
  constructor(definition, options) {
    [this.#definition, this.#python, this.#options] = [definition, programFiles(definition), options];
  }

  get all() {
    return [...this.#python, ...this.#definition.files, this.#options.tests].filter(Boolean);
  }

  /** "sql", "program" for Python and what it opens, "generated" for the SQL that it became, or "tests". */
  kind(file) {
    if (file === this.#options.tests) return "tests";
    if (this.#python.includes(file)) return "program";
    return isGenerated(this.#definition, file) ? "generated" : "sql";
  }

  /** The file that a problem's location is in. One file of Python may become several of SQL, all with its name. */
  at(location) {
    const named = this.all.filter((file) => file.path === location?.file);
    const has = (file) => file.text.split("\n")[location.line - 1]?.includes(location.text);
    return named.find(has) ?? named.at(-1);
  }

  open(file) {
    const { isReadOnly, onOpen } = this.#options;
    const { files, program } = this.#definition;
    this.current = file;
    const tab = (other) =>
      h(
        "button.file",
        { "aria-pressed": String(other === file), onclick: () => this.open(other) },
        other.path,
        this.kind(other) === "generated" && " as SQL",
      );
    const isOwn = this.kind(file) === "sql" || (this.kind(file) === "generated" && !program);
    fill(
      this.element,
      this.all.map(tab),
      !isReadOnly && iconButton("plus", "Add a file", () => this.#askAdd()),
      !isReadOnly && isOwn && files.length > 1 && iconButton("trash", "Remove this file", () => this.#askRemove()),
    );
    onOpen(file, this.kind(file));
  }

  #askAdd() {
    const { files, program } = this.#definition;
    const input = h("input.mono", { required: true, pattern: ".*\\S.*", placeholder: "gold.sql" });
    const act = () => {
      const file = { path: input.value.trim(), text: "" };
      if (this.all.some(({ path }) => path === file.path)) throw new Error(`there is already a file ${file.path}`);
      // Those after `sqlFiles` are replaced when the Python runs again.
      files.splice(program ? program.sqlFiles++ : files.length, 0, file);
      this.#changed(file);
    };
    ask({ title: "Add a file", content: field("File name", input), verb: "Add", act });
  }

  #askRemove() {
    const { files, program } = this.#definition;
    const act = () => {
      files.splice(files.indexOf(this.current), 1);
      if (program) program.sqlFiles--;
      this.#changed(this.all[0]);
    };
    const content = h("p", h("b", this.current.path), " leaves the pipeline when you next deploy it.");
    ask({ title: "Remove this file", content, verb: "Remove", isDangerous: true, act });
  }

  #changed(file) {
    this.open(file);
    this.#options.onChange();
  }
}
