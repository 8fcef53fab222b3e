// How a table's rows fare against its expectations, and those that were set aside.

import { h } from "./dom.js";
import { tableStats } from "./feeds.js";
import { ago, count, percent, plural } from "./format.js";
import { empty, grid, later, section } from "./parts.js";
import { resultGrid } from "./result.js";
import { address } from "./routes.js";
import { literal, query, records, tableName } from "./sql.js";

const QUARANTINED_ROWS = 100;

export function qualityTab({ name, dataset }, signal) {
  return [
    section(
      "Expectations",
      later(() => passRates(name, signal), signal),
    ),
    dataset?.quarantine &&
      section(
        "Quarantined rows",
        later(() => quarantined(dataset.quarantine, signal), signal),
      ),
  ];
}

async function passRates(table, signal) {
  // The rules of a view that stores nothing are recorded under the view, in the batches of the table that reads it.
  const sql = `
    SELECT e.dataset, e.name, sum(e.passed_records) AS passed, sum(e.failed_records) AS failed,
           max(CASE WHEN e.failed_records > 0 THEN e.timestamp END) AS last_failure
    FROM system.expectations e
    JOIN system.batches b ON e.update_id = b.update_id AND e.flow = b.flow AND e.batch = b.batch AND e.timestamp = b.timestamp
    WHERE b.dataset = ${literal(table)}
    GROUP BY e.dataset, e.name ORDER BY failed DESC, e.name`;
  const rules = await records(sql, signal);
  if (rules.length === 0) return empty("No expectation has been checked for this table.");
  const columns = [
    [
      "Rule",
      ({ name, dataset }) => [h("span.name", name), dataset !== table && h("span.muted", ` in ${dataset}`)],
      "nowrap",
    ],
    ["Pass rate", ({ passed, failed }) => meter(Number(passed), Number(passed) + Number(failed)), "wide"],
    ["Passed", ({ passed }) => count(passed), "number"],
    ["Failed", ({ failed }) => count(failed), "number"],
    ["Last failure", (rule) => ago(rule.last_failure), "nowrap"],
  ];
  return grid("Expectations", columns, rules);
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
