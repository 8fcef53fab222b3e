// The SQL console: one statement at a time, with the tables and the tab's earlier statements at hand.

import { CodeArea } from "./code-area.js";
import { downloadCsv } from "./csv.js";
import { fill, h } from "./dom.js";
import { count, duration, plural } from "./format.js";
import { icon } from "./icons.js";
import { loading, page } from "./parts.js";
import { problemBox, warningBox } from "./problem.js";
import { resultGrid } from "./result.js";
import { address } from "./routes.js";
import { query } from "./sql.js";
import { tableBrowser } from "./table-browser.js";

const HISTORY_KEY = "alluvium.statements";
const MOST_REMEMBERED = 20;
const LONGEST_REMEMBERED = 20_000;

let draft = "";

/** Puts a statement in the console without running it. It is not in the address, so that no link can plant one. */
export function openInConsole(sql) {
  draft = sql;
  location.hash = address("sql");
}

export function consolePage(signal) {
  const [outcome, status, earlier] = [
    h("div.stack.console-outcome"),
    h("span.muted", { role: "status" }),
    h("div.earlier"),
  ];
  let [running, shown] = [null, null];

  const run = async () => {
    const { value, selectionStart, selectionEnd } = code.input;
    const sql = value.slice(selectionStart, selectionEnd).trim() || value;
    if (running || !sql.trim()) return;
    [running, cancel.hidden] = [new AbortController(), false];
    remember(sql.trim());
    showEarlier();
    code.clearProblem();
    download.hidden = true;
    fill(status);
    fill(outcome, loading());
    const start = performance.now();
    try {
      const result = await query(sql, AbortSignal.any([running.signal, signal]));
      fill(status, `${summary(result)} · ${duration(performance.now() - start)}`);
      [shown, download.hidden] = [result, result.columns.length === 0];
      fill(download, icon("download"), result.truncated ? "Download these rows only" : "Download CSV");
      fill(
        outcome,
        result.warnings.map(warningBox),
        result.truncated &&
          h("p.muted", "There are more rows. ", h("code", "COPY (query) TO 'file.csv'"), " writes them all."),
        result.columns.length > 0 && resultGrid("Result", result),
      );
    } catch (problem) {
      fill(status, running.signal.aborted && "Cancelled. A change that was already committed stays.");
      fill(outcome, !running.signal.aborted && problemBox(problem));
      if (problem.location?.line > 0 && sql === code.input.value) code.showProblem(problem);
    }
    if (document.activeElement === cancel) code.input.focus();
    [running, cancel.hidden] = [null, true];
  };

  const showEarlier = () => {
    const recall = (sql) => {
      code.setText((draft = sql));
      code.input.focus();
    };
    const entry = (sql) => h("button.pick.clip", { title: sql, onclick: () => recall(sql) }, sql);
    fill(
      earlier,
      h("p.label", "Earlier statements"),
      remembered().length ? remembered().map(entry) : h("p.muted", "None in this tab yet."),
    );
  };

  const code = new CodeArea({
    label: "Statement",
    placeholder: "SELECT * FROM system.tables",
    onChange: (text) => (draft = text),
    onSubmit: run,
  });
  const cancel = h("button.button", { hidden: true, onclick: () => running.abort() }, "Cancel");
  const download = h("button.button.download", { hidden: true, onclick: () => downloadCsv(shown) });
  code.input.toggleAttribute("data-first-focus", true);
  code.setText(draft);
  showEarlier();
  const toolbar = h(
    "div.toolbar",
    h("button.button.primary", { onclick: run }, icon("play"), "Run"),
    cancel,
    status,
    download,
  );
  const side = h(
    "div.console-side",
    tableBrowser((name) => code.insert(name), signal),
    earlier,
  );
  const subtitle = "Ctrl+Enter runs the statement, or the part that is selected.";
  return page(
    "SQL console",
    { subtitle },
    h("div.console", h("div.console-main", code.element, toolbar, outcome), side),
  );
}

function summary({ columns, rows, truncated }) {
  if (columns.length === 0) return "Done";
  return truncated ? `Only the first ${count(rows.length)} rows` : plural(rows.length, "row");
}

function remembered() {
  return JSON.parse(sessionStorage.getItem(HISTORY_KEY) ?? "[]");
}

function remember(sql) {
  if (sql.length > LONGEST_REMEMBERED) return;
  sessionStorage.setItem(HISTORY_KEY, JSON.stringify([...new Set([sql, ...remembered()])].slice(0, MOST_REMEMBERED)));
}
