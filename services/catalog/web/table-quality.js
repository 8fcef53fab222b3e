// How a table's rows fare against its expectations, and those that were set aside.

import { barChart } from "./chart.js";
import { h } from "./dom.js";
import { tableStats } from "./feeds.js";
import { ago, count, percent, plural, sentence } from "./format.js";
import { empty, grid, later, section } from "./parts.js";
import { resultGrid } from "./result.js";
import { address } from "./routes.js";
import { ruleHistory, ruleTotals } from "./rules.js";
import { query, tableName } from "./sql.js";

const QUARANTINED_ROWS = 100;
const PERIODS = ["batch", "hour", "day"];
const SHOWN_PERIODS = 100;

export function qualityTab({ name, dataset }, signal) {
  return [
    later(() => expectations(name, dataset, signal), signal),
    dataset?.quarantine &&
      section(
        "Quarantined rows",
        later(() => quarantined(dataset.quarantine, signal), signal),
      ),
  ];
}

async function expectations(table, dataset, signal) {
  const rules = await ruleTotals(table, dataset, signal);
  if (rules.length === 0) return section("Expectations", empty("No expectation has been checked for this table."));
  const isChecked = rules.some(({ passed, failed, uncommitted }) => passed + failed + uncommitted > 0);
  return [section("Expectations", passRates(table, rules)), isChecked && overTime(table, signal)];
}

function passRates(table, rules) {
  const columns = [
    [
      "Rule",
      ({ name, dataset }) => [h("span.name", name), dataset !== table && h("span.muted", ` in ${dataset}`)],
      "nowrap",
    ],
    ["Pass rate", ({ passed, failed }) => meter(passed, passed + failed), "wide"],
    ["Passed", ({ passed }) => count(passed), "number"],
    ["Failed", ({ failed }) => count(failed), "number"],
    ["A failing row", ({ fate }) => (fate ? sentence(fate) : "–"), "nowrap"],
    rules.some(({ uncommitted }) => uncommitted > 0) && [
      "In failed batches",
      ({ uncommitted }) => h("span", { class: uncommitted > 0 && "complaint" }, count(uncommitted)),
      "number",
    ],
    ["Last failure", (rule) => ago(rule.last_failure), "nowrap"],
  ];
  return grid("Expectations", columns.filter(Boolean), rules);
}

function overTime(table, signal) {
  const place = h("div");
  const show = () => place.replaceChildren(later(() => failureCharts(table, period.value, signal), signal));
  const options = PERIODS.map((value) => h("option", { value }, `By ${value}`));
  const period = h("select", { "aria-label": "Period", onchange: show }, options);
  show();
  const title = "Failing rows over time";
  return h("section", { "aria-label": title }, h("div.toolbar.spread", h("h2", title), period), place);
}

async function failureCharts(table, period, signal) {
  const history = await ruleHistory(table, period, SHOWN_PERIODS, signal);
  const point = ({ time, passed, failed, uncommitted }) => {
    const all = Number(passed) + Number(failed);
    const note = `${count(failed)} of ${plural(all, "row")}${uncommitted > 0 ? ", with a batch that failed" : ""}`;
    return { time, value: all && (100 * failed) / all, note, tone: uncommitted > 0 ? "bad" : failed > 0 && "warn" };
  };
  const share = (value) => `${Number(value.toPrecision(3))}%`;
  const rules = Map.groupBy(history, ({ name, dataset }) => (dataset === table ? name : `${name} in ${dataset}`));
  const hasFailures = ([, periods]) => periods.some(({ failed }) => failed > 0);
  const { true: failing = [], false: clean = [] } = Object.groupBy(rules, hasFailures);
  const chart = ([title, periods]) => barChart(title, periods.map(point), share);
  return [
    failing.length > 0 && h("div.halves", failing.map(chart)),
    clean.length > 0 &&
      h("p.message.muted", `No row failed in this time: ${clean.map(([title]) => title).join(", ")}.`),
  ];
}

function meter(passed, all) {
  const bar = all > 0 && h("span.meter", h("span", { style: { width: `${(100 * passed) / all}%` } }));
  return h("div.rate", h("b", percent(passed, all)), bar);
}

async function quarantined(table, signal) {
  const stats = tableStats.value.get(table);
  if (!stats) return empty("No row has been quarantined.");
  const result = await query(`SELECT * FROM ${tableName(table)} LIMIT ${QUARANTINED_ROWS}`, signal);
  const link = h("a", { href: address("tables", table) }, table);
  const isAll = result.rows.length < QUARANTINED_ROWS && !result.truncated;
  const size = isAll
    ? plural(result.rows.length, "row")
    : `${count(result.rows.length)} of the ${count(stats.rows)} rows`;
  return [h("p.muted", `${size} in `, link), resultGrid("Quarantined rows", result)];
}
