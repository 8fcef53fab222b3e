// The files of a definition: choosing, adding and removing one. It edits the list in place.

import { ask } from "./dialog.js";
import { fill, h } from "./dom.js";
import { field, iconButton } from "./parts.js";

export class FileTabs {
  element = h("div.files", { role: "group", "aria-label": "Files" });
  current = null;
  #files;
  #options;

  constructor(files, options) {
    [this.#files, this.#options] = [files, options];
  }

  open(file) {
    const { isReadOnly, onOpen } = this.#options;
    this.current = file;
    const tab = (other) =>
      h("button.file", { "aria-pressed": String(other === file), onclick: () => this.open(other) }, other.path);
    fill(
      this.element,
      this.#files.map(tab),
      !isReadOnly && iconButton("plus", "Add a file", () => this.#askAdd()),
      !isReadOnly && this.#files.length > 1 && iconButton("trash", "Remove this file", () => this.#askRemove()),
    );
    onOpen(file);
  }

  #askAdd() {
    const input = h("input.mono", { required: true, pattern: ".*\\S.*", placeholder: "gold.sql" });
    const act = () => {
      const path = input.value.trim();
      if (this.#files.some((file) => file.path === path)) throw new Error(`there is already a file ${path}`);
      this.#files.push({ path, text: "" });
      this.#changed(this.#files.at(-1));
    };
    ask({ title: "Add a file", content: field("File name", input), verb: "Add", act });
  }

  #askRemove() {
    const act = () => {
      this.#files.splice(this.#files.indexOf(this.current), 1);
      this.#changed(this.#files[0]);
    };
    const content = h("p", h("b", this.current.path), " leaves the pipeline when you next deploy it.");
    ask({ title: "Remove this file", content, verb: "Remove", isDangerous: true, act });
  }

  #changed(file) {
    this.open(file);
    this.#options.onChange();
  }
}
