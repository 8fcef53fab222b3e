// The part of the graph's panel that has to be asked for: a table's expectations, columns and earlier updates.

import { fill, h } from "./dom.js";
import { Feed } from "./feed.js";
import { count, moment, percent, plural } from "./format.js";
import { problemBox } from "./problem.js";
import { removalWord, ruleTotals } from "./rules.js";
import { literal, records, tableName } from "./sql.js";
import { stateIcon } from "./states.js";

const SHOWN_UPDATES = 5;

/** `show(progress, stats)` asks again if the table has changed. */
export function tableDetails(node, pipeline, signal) {
  const element = h("div.stack");
  const [table, dataset] = [node.id, node.dataset];
  let [exists, seen] = [false, null];
  const part = (title, load, render) => {
    const place = h("section", { "aria-label": title, hidden: true });
    const read = async (publish, signal) => publish(await load(signal));
    const feed = new Feed(read, { least: 2000, usual: 60_000, restFactor: 3 });
    element.append(place);
    const start = () =>
      feed.watch(signal, () => {
        place.hidden = feed.value?.length === 0;
        fill(place, h("h3.panel-heading", title), feed.value ? render(feed.value) : problemBox(feed.problem));
      });
    // After the first `show`, which says whether the table exists.
    queueMicrotask(start);
    return feed;
  };
  const columns = (signal) => (exists ? records(`DESCRIBE ${tableName(table)}`, signal, 100_000) : []);
  const feeds = [
    dataset && part("Expectations", (signal) => ruleTotals(table, dataset, signal), ruleList(table)),
    part("Columns", columns, columnList),
    dataset && part("Earlier updates", (signal) => earlierUpdates(table, pipeline, signal), updateList(dataset)),
  ];
  const show = (progress, stats) => {
    const now = [pipeline.update.value?.updateId, progress?.state, progress?.batches, stats?.version].join();
    if (now !== seen) for (const feed of feeds) feed?.nudge();
    [exists, seen] = [Boolean(stats), now];
  };
  return { element, show };
}

function entry(left, right, ...notes) {
  return h("li", h("div.entry-line", left, right), notes);
}

function ruleList(table) {
  const rule = ({ name, dataset, passed, failed, uncommitted, fate }) => {
    const outcome = ["dropped", "quarantined"].includes(fate) ? fate : "failed";
    const tally = [`${count(passed)} passed`, failed > 0 && `${count(failed)} ${outcome}`].filter(Boolean);
    return entry(
      h("span", h("b", name), dataset !== table && h("span.muted", ` in ${dataset}`)),
      h("span.number", percent(passed, passed + failed)),
      passed + failed > 0 ? h("p.muted", tally.join(", ")) : !uncommitted && h("p.muted", "No row has been checked."),
      uncommitted > 0 && h("p.complaint", `${plural(uncommitted, "row")} broke it in a batch that failed`),
    );
  };
  return (rules) => [h("p.label", "Over all batches on record"), h("ul.entries", rules.map(rule))];
}

function columnList(columns) {
  const column = ({ col_name: name, data_type: type, comment }) =>
    entry(h("span", { title: comment }, name), h("code.muted", type.toLowerCase()));
  return h("ul.entries.tight", columns.map(column));
}

/** Those in which the table had a batch or a failure, without the latest, which the panel shows above. */
async function earlierUpdates(table, pipeline, signal) {
  const own = `dataset = ${literal(table)} AND update_id IS NOT NULL`;
  const sql = `
    SELECT update_id, min(timestamp) AS time, sum(written) AS written, sum(removed) AS removed,
           max_by(failure, timestamp) AS failure
    FROM (
      SELECT update_id, timestamp, output_rows AS written, dropped_rows AS removed, CAST(NULL AS STRING) AS failure
      FROM system.batches WHERE ${own}
      UNION ALL
      SELECT update_id, timestamp, 0, 0, message FROM system.events WHERE ${own} AND event_type = 'flow_failed')
    GROUP BY update_id ORDER BY time DESC LIMIT ${SHOWN_UPDATES + 1}`;
  const updates = await records(sql, signal);
  return updates.filter((update) => update.update_id !== pipeline.update.value?.updateId).slice(0, SHOWN_UPDATES);
}

function updateList(dataset) {
  const update = ({ time, written, removed, failure }) =>
    entry(
      h("span.name", stateIcon(failure ? "STATE_FAILED" : "STATE_DONE"), moment(time)),
      h("span.number", plural(written, "row")),
      removed > 0 && h("p.muted.under-icon", `${count(removed)} ${removalWord(dataset)}`),
      failure && h("p.muted.under-icon.clip", { title: failure }, failure),
    );
  return (updates) => h("ul.entries", updates.map(update));
}
