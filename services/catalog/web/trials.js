// What the editor shows of a definition that was validated, previewed, compared or tested.

import { h } from "./dom.js";
import { count, duration, plural, sentence } from "./format.js";
import { icon } from "./icons.js";
import { grid, section } from "./parts.js";
import { problemBox, successBox, warningBox } from "./problem.js";
import { resultCell, resultGrid } from "./result.js";
import { kindIcon, stateIcon } from "./states.js";

const ACTION_TONES = { create: "done", rebuild: "running", wait: "waiting", refuse: "failed", leave: "waiting" };
const CHANGE_TONES = {
  created: "done",
  changed: "running",
  waiting: "waiting",
  failed: "failed",
  "left behind": "waiting",
};

const badge = (tones, word, label = word) => h(`span.badge.is-${tones[word] ?? "idle"}`, sentence(label));
const names = (tables) => tables.map(({ name }) => name).join(", ");

/** `goTo(problem)` shows a mistake in its file. */
export function validation({ tables, warnings, problems }, goTo) {
  const mistake = (problem) => {
    const box = problemBox(problem);
    const jump = h("button.button", { onclick: () => goTo(problem) }, "Go to it");
    return problem.location?.line > 0 ? h("div.mistake", box, jump) : box;
  };
  const action = ({ action, isUnchecked }) => [
    badge(ACTION_TONES, action, action === "leave" ? "leave behind" : action),
    isUnchecked && [" ", h("span.badge.is-waiting", "Not checked")],
  ];
  const columns = [
    ["Table", ({ name, kind }) => h("span.name", { title: kind }, kindIcon(kind), name)],
    ["A run would", action, "nowrap"],
    ["Detail", ({ detail }) => h("p.message", detail), "wide"],
  ];
  const left = tables.filter(({ action }) => action === "leave");
  return [
    verdict(tables, problems),
    left.length > 0 && warningBox(`The pipeline would leave ${names(left)} behind.`),
    problems.map(mistake),
    warnings.map(warningBox),
    tables.length > 0 && grid("Plan", columns, tables),
  ];
}

function verdict(tables, problems) {
  if (problems.length > 0) return h("h2", plural(problems.length, "mistake"));
  const unchecked = tables.filter(({ isUnchecked }) => isUnchecked);
  const refused = tables.filter(({ action }) => action === "refuse");
  if (unchecked.length + refused.length === 0) return successBox("The pipeline is valid.");
  return [
    refused.length > 0 && warningBox(`A run would refuse ${names(refused)}.`),
    unchecked.length > 0 &&
      warningBox(
        `No mistake was found, but ${plural(unchecked.length, "table")} could not be checked, since the columns of an input are not known yet: ${names(unchecked)}.`,
      ),
  ];
}

export function preview(table, { result }) {
  const size = result.truncated ? `The first ${count(result.rows.length)} rows` : plural(result.rows.length, "row");
  return [
    h("p", h("b", table), h("span.muted", ` · ${size}, built from the start of the sources`)),
    result.warnings.map(warningBox),
    result.columns.length > 0 && resultGrid("Preview", result),
  ];
}

export function difference({ tables, warnings }) {
  const columnChange = ({ name, before, after }) => {
    const what = !before ? `is added, as ${after}` : !after ? "goes" : `changes from ${before} to ${after}`;
    return h("p", h("b", name), " ", what);
  };
  const columns = [
    ["Table", ({ name }) => h("span.name", name)],
    ["Change", ({ change }) => badge(CHANGE_TONES, change)],
    ["Columns", (table) => (table.columns.length ? table.columns.map(columnChange) : "–"), "wide"],
    ["Rows added", ({ addedRows }) => count(addedRows), "number"],
    ["Rows removed", ({ removedRows }) => count(removedRows), "number"],
  ];
  return [
    warnings.map(warningBox),
    tables.map(({ name, problem }) => problem && problemBox(problem, `${name} would fail`)),
    grid(
      "Changes",
      columns,
      tables.toSorted((a, b) => (a.change === "unchanged") - (b.change === "unchanged")),
    ),
    tables.map(samples),
  ];
}

function samples({ name, compared, added, removed }) {
  const marked = (tone, word) => (row) => ({ ...row, mark: h(`span.badge.is-${tone}`, word) });
  const rows = [...removed.map(marked("failed", "Removed")), ...added.map(marked("done", "Added"))];
  const column = (heading, at) => [heading, ({ cells }) => resultCell(cells[at]), "data"];
  const title = `Some changed rows of ${name}`;
  return rows.length > 0 && section(title, grid(title, [["Row", ({ mark }) => mark], ...compared.map(column)], rows));
}

export function testResults({ results }) {
  if (results.length === 0) return warningBox("The file has no tests.");
  const failed = results.filter(({ failure }) => failure);
  const columns = [
    [
      "Test",
      ({ name, failure }) => [
        h("span.name", stateIcon(failure ? "STATE_FAILED" : "STATE_DONE"), name),
        failure && h("pre.excerpt.failure", failure),
      ],
    ],
    ["Took", ({ durationMs }) => duration(durationMs), "number"],
  ];
  const all = plural(results.length, "test");
  return [
    failed.length === 0
      ? successBox(`${all} passed.`)
      : h("div.notice.is-failed", icon("failed"), h("p", `${count(failed.length)} of ${all} failed.`)),
    grid("Tests", columns, results),
  ];
}
