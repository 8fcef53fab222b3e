// Writing a pipeline: edit it, check what a run would do, and deploy it.

import { access, needs, refusal } from "./access.js";
import { call } from "./api.js";
import { CodeArea } from "./code-area.js";
import { ask } from "./dialog.js";
import { fill, h } from "./dom.js";
import { pipelines } from "./feeds.js";
import { FileTabs } from "./file-tabs.js";
import { sentence } from "./format.js";
import { icon } from "./icons.js";
import { grid, loading, page } from "./parts.js";
import { problemBox, warningBox } from "./problem.js";
import { address } from "./routes.js";
import { settingsForm } from "./settings.js";
import { kindIcon } from "./states.js";

const EXAMPLE = `CREATE STREAMING TABLE orders
AS SELECT * FROM STREAM read_files('landing/orders', format => 'json');

CREATE MATERIALIZED VIEW revenue
AS SELECT country, sum(cents) AS cents FROM orders GROUP BY country;`;

const ACTION_TONES = { create: "done", rebuild: "running", wait: "waiting", refuse: "failed" };

/** Edits that are not deployed, by pipeline, with "" for a new one. They last while the user looks at other views. */
const drafts = new Map();
addEventListener("beforeunload", (event) => drafts.size > 0 && event.preventDefault());

export function newPipelinePage(signal) {
  const files = [{ path: "pipeline.sql", text: "" }];
  const definition = {
    name: "",
    files,
    configuration: {},
    mounts: {},
    basePath: "",
    defaultCatalog: "",
    defaultSchema: "",
  };
  const editor = new Editor(definition, null, signal);
  return page(
    "New pipeline",
    { subtitle: "Check it to see what a run would do. Nothing is stored until you deploy it." },
    editor.element,
  );
}

/** `deployed` is the feed of the pipeline's definition. */
export function pipelineEditor(deployed, signal) {
  return new Editor(deployed.value.definition, deployed, signal).element;
}

class Editor {
  element = h("div.editor");
  #outcome = h("div.stack.editor-outcome", { "aria-live": "polite" });
  #discard = h("button.button.quiet", { onclick: () => this.#askDiscard() }, "Discard changes");
  #saved;
  #draft;
  #deployed;
  #signal;
  #code;
  #files;
  #isBusy = false;

  constructor(saved, deployed, signal) {
    [this.#saved, this.#deployed, this.#signal] = [saved, deployed, signal];
    this.#build();
  }

  #build() {
    this.#draft = drafts.get(this.#saved.name) ?? structuredClone(this.#saved);
    const [isNew, isReadOnly] = [!this.#deployed, Boolean(refusal("writer"))];
    const onChange = () => this.#noteChange();
    const onEdit = (text) => {
      this.#files.current.text = text;
      onChange();
    };
    const [check, deploy] = [() => this.#attempt(() => this.#check()), () => this.#attempt(() => this.#deploy())];
    const placeholder = isNew && EXAMPLE;
    this.#code = new CodeArea({
      label: "Pipeline SQL",
      placeholder,
      isReadOnly,
      onChange: onEdit,
      onSubmit: () => isReadOnly || check(),
    });
    this.#files = new FileTabs(this.#draft.files, {
      isReadOnly,
      onChange,
      onOpen: ({ text }) => this.#code.setText(text),
    });
    if (this.#draft.files.length === 0) this.#draft.files.push({ path: "pipeline.sql", text: "" });
    this.#files.open(this.#draft.files[0]);
    const buttons = access.runsPipelines && [
      this.#discard,
      h("button.button", { onclick: check, title: "Ctrl+Enter", ...needs("writer") }, "Check"),
      h("button.button.primary", { onclick: deploy, ...needs("admin") }, "Deploy"),
    ];
    this.element.replaceChildren(
      h(
        "div.editor-main",
        h("div.toolbar", this.#files.element, h("div.actions", buttons)),
        this.#code.element,
        this.#outcome,
      ),
      settingsForm(this.#draft, { isNew, isReadOnly, onChange }),
    );
    onChange();
  }

  #noteChange() {
    this.#discard.hidden = JSON.stringify(this.#draft) === JSON.stringify(this.#saved);
    if (this.#discard.hidden) drafts.delete(this.#saved.name);
    else drafts.set(this.#saved.name, this.#draft);
  }

  async #attempt(action) {
    if (this.#isBusy) return;
    this.#isBusy = true;
    this.#code.clearProblem();
    fill(this.#outcome, loading());
    try {
      fill(this.#outcome, await action());
    } catch (problem) {
      fill(this.#outcome, problemBox(problem));
      const file = this.#draft.files.find(({ path }) => path === problem.location?.file);
      if (file && file !== this.#files.current) this.#files.open(file);
      if (file && problem.location.line > 0) this.#code.showProblem(problem);
    }
    this.#isBusy = false;
  }

  async #check() {
    const { tables, warnings } = await call("CheckPipeline", { definition: this.#draft }, this.#signal);
    const columns = [
      ["Table", ({ name, kind }) => h("span.name", { title: kind }, kindIcon(kind), name)],
      ["A run would", ({ action }) => h(`span.badge.is-${ACTION_TONES[action] ?? "idle"}`, sentence(action)), "nowrap"],
      ["Detail", ({ detail }) => h("p.message", detail), "wide"],
    ];
    return [warnings.map(warningBox), grid("Plan", columns, tables)];
  }

  async #deploy() {
    const definition = structuredClone(this.#draft);
    if (!this.#deployed && !(await mayTakeName(definition.name))) return null;
    const { warnings, updateId } = await call("Deploy", { definition });
    pipelines.nudge();
    if (!this.#deployed) {
      drafts.delete("");
      if (!this.#signal.aborted) location.hash = address("pipelines", definition.name);
      return null;
    }
    this.#saved = definition;
    this.#noteChange();
    this.#deployed.nudge();
    const news = updateId
      ? "Deployed. The continuous update carries on with this definition."
      : "Deployed. The next update uses this definition.";
    return [h("div.notice.is-done", icon("done"), h("p", news)), warnings.map(warningBox)];
  }

  async #askDiscard() {
    const content = h("p", "All edits since the pipeline was last deployed are lost.");
    if (!(await ask({ title: "Discard changes", content, verb: "Discard", isDangerous: true }))) return;
    drafts.delete(this.#saved.name);
    fill(this.#outcome);
    this.#build();
    this.#code.input.focus();
  }
}

async function mayTakeName(name) {
  const isTaken = (await call("ListPipelines")).pipelines.some((pipeline) => pipeline.name === name);
  const content = h("p", "There is already a pipeline ", h("b", name), ". Its definition would be lost.");
  return !isTaken || ask({ title: "Replace the pipeline", content, verb: "Replace", isDangerous: true });
}
