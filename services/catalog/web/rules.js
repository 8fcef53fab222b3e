// What a table's expectations do with a row that fails, as its SQL declares it, and how rows have fared against them.

import { tokenLines } from "./highlight.js";
import { literal, records } from "./sql.js";

const FATES = { drop: "dropped", quarantine: "quarantined", fail: "fails the update" };

/** Without comments and punctuation. Quotes stay, so that nothing in them is taken for a keyword. */
function words(sql) {
  const isWord = ([style, text]) => style !== "comment" && /^[\w'"`]/.test(text);
  return tokenLines(sql)
    .flat()
    .filter(isWord)
    .map(([, text]) => text);
}

/** From each rule's name to "only counted", "dropped", "quarantined" or "fails the update". */
function declaredRules(dataset) {
  const all = words(dataset?.sql ?? "");
  const word = (at) => all[at]?.toLowerCase();
  const rules = new Map();
  let name;
  for (const at of all.keys()) {
    if (word(at) === "constraint" && word(at + 2) === "expect")
      rules.set((name = all[at + 1].replace(/^(['"`])(.*)\1$/, "$2")), "only counted");
    if (name && word(at) === "on" && word(at + 1) === "violation") rules.set(name, FATES[word(at + 2)]);
  }
  return rules;
}

const removalWords = new WeakMap();

/** What became of the rows that a table did not take. The server gives one count for dropped and quarantined ones. */
export function removalWord(dataset) {
  if (!dataset?.quarantine) return "dropped";
  if (!removalWords.has(dataset)) {
    const text = words(dataset.sql)
      .filter((word) => /^\w/.test(word))
      .join(" ");
    // A stream of changes quarantines without a rule, and a watermark drops without one.
    const quarantines = /\b(on violation quarantine|auto cdc|apply changes)\b/i.test(text);
    const drops = /\b(on violation drop|watermark)\b/i.test(text);
    removalWords.set(dataset, !drops ? "quarantined" : quarantines ? "dropped or quarantined" : "dropped");
  }
  return removalWords.get(dataset);
}

/**
 * The rows of `system.expectations` for a table. The rules of a view that stores nothing are recorded under the view,
 * in the flows of the table that reads it. Two tables may have flows of one name. A batch that failed has no number,
 * and is not in `system.batches`.
 */
function checks(table) {
  const name = literal(table);
  return `
    SELECT e.* FROM system.expectations e
    LEFT JOIN (SELECT DISTINCT pipeline, flow FROM system.batches WHERE dataset = ${name}) b
      ON e.pipeline = b.pipeline AND e.flow = b.flow
    LEFT JOIN (SELECT DISTINCT dataset FROM system.batches) stored ON e.dataset = stored.dataset
    WHERE e.dataset = ${name} OR (stored.dataset IS NULL AND (e.flow = ${name} OR b.flow IS NOT NULL))`;
}

/**
 * Each rule's `passed` and `failed` rows in committed batches, and its `fate` if that is known. Failures in batches
 * that failed are apart, as `uncommitted`, since the same rows are counted again at each attempt.
 */
export async function ruleTotals(table, dataset, signal) {
  const sql = `
    SELECT dataset, name,
           sum(CASE WHEN batch IS NULL THEN 0 ELSE passed_records END) AS passed,
           sum(CASE WHEN batch IS NULL THEN 0 ELSE failed_records END) AS failed,
           sum(CASE WHEN batch IS NULL THEN failed_records ELSE 0 END) AS uncommitted,
           max(CASE WHEN failed_records > 0 THEN timestamp END) AS last_failure
    FROM (${checks(table)}) GROUP BY dataset, name ORDER BY uncommitted DESC, failed DESC, name`;
  const [counted, declared] = [await records(sql, signal), declaredRules(dataset)];
  const isNew = (name) => !counted.some((rule) => rule.dataset === table && rule.name === name);
  const unchecked = [...declared.keys()].filter(isNew).map((name) => ({ dataset: table, name }));
  return [...counted, ...unchecked].map(({ passed = 0, failed = 0, uncommitted = 0, ...rule }) => ({
    ...rule,
    passed: Number(passed),
    failed: Number(failed),
    uncommitted: Number(uncommitted),
    fate: rule.dataset === table ? declared.get(rule.name) : undefined,
  }));
}

/** Each rule's counts in its latest `most` periods, oldest first. A period is a "batch", an "hour" or a "day". */
export function ruleHistory(table, period, most, signal) {
  const time = period === "batch" ? "timestamp" : `date_trunc(${literal(period)}, timestamp)`;
  const sql = `
    WITH periods AS (
      SELECT dataset, name, ${time} AS time, sum(passed_records) AS passed, sum(failed_records) AS failed,
             sum(CASE WHEN batch IS NULL THEN failed_records ELSE 0 END) AS uncommitted
      FROM (${checks(table)}) GROUP BY dataset, name, ${time})
    SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY dataset, name ORDER BY time DESC) AS age FROM periods)
    WHERE age <= ${most} ORDER BY name, dataset, time`;
  return records(sql, signal, 100_000);
}
