// Writing a pipeline: edit it, try it, and deploy it.

import { access, needs, refusal } from "./access.js";
import { call } from "./api.js";
import { CodeArea } from "./code-area.js";
import { ask } from "./dialog.js";
import { fill, h } from "./dom.js";
import { pipelines } from "./feeds.js";
import { FileTabs } from "./file-tabs.js";
import { field, loading, page } from "./parts.js";
import { deployedBoxes, problemBox } from "./problem.js";
import { address } from "./routes.js";
import { settingsForm } from "./settings.js";
import { difference, preview, testResults, validation } from "./trials.js";

const EXAMPLE = `CREATE STREAMING TABLE orders
AS SELECT * FROM STREAM read_files('landing/orders', format => 'json');

CREATE MATERIALIZED VIEW revenue
AS SELECT country, sum(cents) AS cents FROM orders GROUP BY country;`;

const EXAMPLE_TESTS = `tests:
  - name: revenue is summed by country
    batches:
      - given:
          landing/orders:
            - {country: FR, cents: 1200}
            - {country: FR, cents: 300}
        expect:
          revenue:
            - {country: FR, cents: 1500}`;

const PREVIEW_ROWS = 100;
const DECLARED_NAME = /\bCREATE\s+(?:\w+\s+)*?(?:TABLE|VIEW)\s+(?:IF\s+NOT\s+EXISTS\s+)?((?:`[^`]+`|[\w.])+)/gi;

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
    { subtitle: "Validate it to see what a run would do. Nothing is stored until you deploy it." },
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
  #note = h("p.muted.editor-note");
  #saved;
  #draft;
  #deployed;
  #signal;
  #code;
  #files;
  #tests;
  #previewed = "";
  #isBusy = false;

  constructor(saved, deployed, signal) {
    [this.#saved, this.#deployed, this.#signal] = [saved, deployed, signal];
    this.#build();
  }

  #build() {
    this.#draft = drafts.get(this.#saved.name) ?? structuredClone(this.#saved);
    const [isNew, isReadOnly] = [!this.#deployed, Boolean(refusal("writer"))];
    const onChange = () => this.#noteChange();
    const testsKey = `alluvium.tests.${this.#saved.name}`;
    this.#tests = refusal("admin") ? null : { path: "tests.yml", text: sessionStorage.getItem(testsKey) ?? "" };
    const onEdit = (text) => {
      this.#files.current.text = text;
      if (this.#files.current === this.#tests) sessionStorage.setItem(testsKey, text);
      else onChange();
    };
    const validate = () => this.#attempt((signal) => this.#validate(signal));
    const deploy = () => this.#attempt(() => this.#deploy(), { canCancel: false });
    const onSubmit = () => (this.#files.current === this.#tests ? this.#test() : isReadOnly || validate());
    this.#code = new CodeArea({ onChange: onEdit, onSubmit });
    if (this.#draft.files.length === 0) this.#draft.files.push({ path: "pipeline.sql", text: "" });
    const onOpen = (file, kind) => this.#show(file, kind);
    this.#files = new FileTabs(this.#draft, { isReadOnly, tests: this.#tests, onChange, onOpen });
    this.#files.open(this.#files.all[0]);
    const trial = (label, title, onclick) => h("button.button", { onclick, title, ...needs("admin") }, label);
    const buttons = access.runsPipelines && [
      h("button.button", { onclick: validate, title: "Ctrl+Enter", ...needs("writer") }, "Validate"),
      trial("Preview", "See the rows that a table would have", () => this.#askPreview()),
      trial("Diff", "See how an update would change the tables", () => this.#askDiff()),
      trial("Test", "Run the tests in tests.yml", () => this.#test()),
      h("button.button.primary", { onclick: deploy, ...needs("admin") }, "Deploy"),
    ];
    this.element.replaceChildren(
      h("div.toolbar", this.#files.element, h("div.actions", this.#discard, buttons)),
      h("div.editor-main", this.#note, this.#code.element, this.#outcome),
      settingsForm(this.#draft, { isNew, isReadOnly, onChange }),
    );
    onChange();
  }

  #show(file, kind) {
    const { program } = this.#draft;
    const isPython = kind === "program" && file.path.endsWith(".py");
    const language = isPython ? "python" : ({ tests: "yaml", program: "plain" }[kind] ?? "sql");
    const { input } = this.#code;
    input.ariaLabel = { tests: "Tests", program: "Pipeline Python" }[kind] ?? "Pipeline SQL";
    input.placeholder = kind === "tests" ? EXAMPLE_TESTS : this.#deployed ? "" : EXAMPLE;
    input.readOnly = Boolean(refusal("writer")) || kind === "program" || (kind === "generated" && Boolean(program));
    this.#code.setText(file.text, language);
    this.#code.element.scrollTop = 0;
    fill(this.#note, fileNote(kind, program));
  }

  #noteChange() {
    this.#discard.hidden = JSON.stringify(this.#draft) === JSON.stringify(this.#saved);
    if (this.#discard.hidden) drafts.delete(this.#saved.name);
    else drafts.set(this.#saved.name, this.#draft);
  }

  /** `action(signal)` gives what is to be shown. */
  async #attempt(action, { canCancel = true } = {}) {
    if (this.#isBusy) return;
    this.#isBusy = true;
    const running = new AbortController();
    const cancel = canCancel && h("button.button.quiet", { onclick: () => running.abort() }, "Cancel");
    this.#code.clearProblem();
    this.#outcome.replaceChildren(h("div.toolbar", loading(), cancel));
    try {
      fill(this.#outcome, await action(AbortSignal.any([running.signal, this.#signal])));
    } catch (problem) {
      fill(this.#outcome, !running.signal.aborted && problemBox(problem));
      this.#goTo(problem);
    }
    this.#isBusy = false;
  }

  #goTo(problem) {
    const file = this.#files.at(problem.location);
    if (file && file !== this.#files.current) this.#files.open(file);
    if (file && problem.location.line > 0) this.#code.showProblem(problem);
  }

  async #validate(signal) {
    // Only an admin may give a program, and it is the SQL that is checked.
    const definition = { ...this.#draft, program: refusal("admin") ? undefined : this.#draft.program };
    const answer = await call("CheckPipeline", { definition, thorough: true }, signal);
    // Once the list is shown, and the code has the height that is left.
    if (answer.problems.length > 0) requestAnimationFrame(() => this.#goTo(answer.problems[0]));
    return validation(answer, (problem) => this.#goTo(problem));
  }

  async #askPreview() {
    const declared = this.#draft.files.flatMap(({ text }) => [...text.matchAll(DECLARED_NAME)].map(([, name]) => name));
    const names = declared.map((name) => name.replace(/`(\w+)`/g, "$1"));
    const input = h("input.mono", {
      required: true,
      list: "declared-tables",
      value: this.#previewed,
      spellcheck: "false",
    });
    const content = [
      field("Table", input, "It is built in a copy of the storage, from the start of its sources."),
      h(
        "datalist",
        { id: "declared-tables" },
        [...new Set(names)].map((value) => h("option", { value })),
      ),
    ];
    if (!(await ask({ title: "Preview a table", content, verb: "Show its rows" }))) return;
    const table = (this.#previewed = input.value.trim());
    const request = { definition: this.#draft, table, maxRows: PREVIEW_ROWS };
    this.#attempt(async (signal) => preview(table, await call("PreviewTable", request, signal)));
  }

  async #askDiff() {
    const rebuild = h("input", { type: "checkbox" });
    const content = [
      h(
        "p",
        "An update runs on a copy of the storage, and each table is compared with the real one, which is not touched.",
      ),
      h("label.check", rebuild, "As a full refresh, so that an edit also reaches the rows that a streaming table has"),
    ];
    if (!(await ask({ title: "Diff", content, verb: "Compare" }))) return;
    const request = { definition: this.#draft, fullRefreshAll: rebuild.checked };
    this.#attempt(async (signal) => difference(await call("DiffPipeline", request, signal)));
  }

  #test() {
    if (!this.#tests.text.trim()) {
      this.#files.open(this.#tests);
      return this.#code.input.focus();
    }
    const request = { definition: this.#draft, files: [this.#tests] };
    this.#attempt(async (signal) => testResults(await call("TestPipeline", request, signal)));
  }

  async #deploy() {
    const definition = structuredClone(this.#draft);
    if (!this.#deployed && !(await mayTakeName(definition.name))) return null;
    const answer = await call("Deploy", { definition });
    pipelines.nudge();
    if (!this.#deployed) {
      drafts.delete("");
      if (!this.#signal.aborted) location.hash = address("pipelines", definition.name);
      return null;
    }
    this.#saved = definition;
    this.#noteChange();
    this.#deployed.nudge();
    return deployedBoxes("Deployed.", answer);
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

function fileNote(kind, program) {
  if (kind === "tests")
    return "Write or paste tests here, and press Test. They are kept in this browser tab, and are not deployed.";
  if (kind === "program") return "To change the Python, edit your own files and deploy them again.";
  if (kind !== "generated") return null;
  const origin = "This is the SQL that the Python became.";
  if (!program) return `${origin} This server does not keep the Python.`;
  if (program.files.length > 0) return origin;
  const isAdmin = ["admin", "worker"].includes(access.role);
  return `${origin} ${isAdmin ? "A local run does not store the Python." : "Only an admin is shown the Python."}`;
}

async function mayTakeName(name) {
  const isTaken = (await call("ListPipelines")).pipelines.some((pipeline) => pipeline.name === name);
  const content = h("p", "There is already a pipeline ", h("b", name), ". Its definition would be lost.");
  return !isTaken || ask({ title: "Replace the pipeline", content, verb: "Replace", isDangerous: true });
}
