// A table's batches, and why a view was recomputed.

import { barChart } from "./chart.js";
import { h } from "./dom.js";
import { ago, count, duration, moment, sentence, short } from "./format.js";
import { icon } from "./icons.js";
import { empty, grid, section } from "./parts.js";
import { removalWord } from "./rules.js";
import { literal, records } from "./sql.js";

const SHOWN = 100;

const columns = (dataset) => [
  ["Time", ({ timestamp }) => moment(timestamp), "nowrap"],
  ["Flow", ({ flow }) => flow],
  ["Strategy", ({ strategy }) => h(strategy === "full" ? "span.badge.is-waiting" : "span.badge.is-idle", strategy)],
  ["Reason", ({ reason }) => h("p.message", reason), "wide"],
  ["In", (batch) => count(batch.input_rows), "number"],
  ["Written", (batch) => count(batch.output_rows), "number"],
  ["Removed", (batch) => count(batch.deleted_rows), "number"],
  [sentence(removalWord(dataset)), (batch) => count(batch.dropped_rows), "number"],
  ["Took", (batch) => duration(batch.duration_ms), "number"],
];

export async function batchesTab({ name, dataset }, signal) {
  const sql = `SELECT * FROM system.batches WHERE dataset = ${literal(name)} ORDER BY timestamp DESC LIMIT ${SHOWN}`;
  const batches = await records(sql, signal);
  if (batches.length === 0) return empty("No batch of a pipeline is on record for this table.");
  const series = (column) =>
    batches.toReversed().map((batch) => ({
      time: batch.timestamp,
      value: Number(batch[column]),
      note: `batch ${batch.batch} of ${batch.flow}, ${batch.strategy}`,
      tone: batch.strategy === "full" && "warn",
    }));
  const recomputed = batches.find(({ strategy }) => strategy === "full");
  return [
    recomputed &&
      h(
        "div.notice.is-waiting",
        icon("refresh"),
        h(
          "p.message",
          h("b", "Last recomputed ", ago(recomputed.timestamp)),
          recomputed.reason && `: ${recomputed.reason}`,
        ),
      ),
    h(
      "div.halves",
      barChart("Rows written by each batch", series("output_rows"), short),
      barChart("Time of each batch", series("duration_ms"), duration),
    ),
    section(
      batches.length === SHOWN ? `The latest ${SHOWN} batches` : "Batches",
      grid("Batches", columns(dataset), batches),
    ),
  ];
}
