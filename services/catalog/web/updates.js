// A pipeline's past updates, each with what it did and what went wrong.

import { fill, h } from "./dom.js";
import { eventList } from "./events.js";
import { Feed } from "./feed.js";
import { count, duration, moment, toDate } from "./format.js";
import { empty, grid, later, loading, removedCell } from "./parts.js";
import { problemBox } from "./problem.js";
import { address } from "./routes.js";
import { removalWord } from "./rules.js";
import { literal, records } from "./sql.js";
import { stateBadge, TRIGGERS } from "./states.js";

const SHOWN = 100;
const HEADINGS = ["State", "Started", "Took", "Mode", "Id"];

export function updatesTab(pipeline, signal) {
  const sql = `
    SELECT update_id,
           min(timestamp) AS started,
           max(CASE WHEN event_type = 'update_ended' THEN timestamp END) AS ended,
           max(CASE WHEN event_type = 'update_started' THEN details END) AS opening,
           max(CASE WHEN event_type = 'update_ended' THEN details END) AS closing
    FROM system.events
    WHERE pipeline = ${literal(pipeline.name)} AND event_type IN ('update_started', 'update_ended')
    GROUP BY update_id ORDER BY started DESC LIMIT ${SHOWN}`;
  const updates = new Feed(async (publish, signal) => publish(await records(sql, signal)), {
    least: 1000,
    usual: 60_000,
  });
  let seen;
  pipeline.update.watch(signal, () => {
    const latest = `${pipeline.update.value?.updateId} ${pipeline.update.value?.state}`;
    if (latest !== seen) updates.nudge();
    seen = latest;
  });

  const place = h("div.stack", loading());
  const opened = new Set();
  updates.watch(signal, () => {
    if (!updates.value) return fill(place, problemBox(updates.problem));
    if (updates.value.length === 0) return fill(place, empty("This pipeline has had no update yet."));
    const entry = (update) => updateEntry(update, pipeline, opened, signal);
    fill(
      place,
      h(
        "div.updates",
        h(
          "div.update-line.label",
          HEADINGS.map((text) => h("span", text)),
        ),
        updates.value.map(entry),
      ),
    );
  });
  return place;
}

function updateEntry({ update_id: id, started, ended, opening, closing }, pipeline, opened, signal) {
  const latest = pipeline.update.value;
  // One that never ended and is not the latest was cut short with its catalog.
  const state = closing?.match(/STATE_[A-Z]+/)?.[0] ?? (id === latest?.updateId ? latest.state : "STATE_STOPPED");
  const line = h(
    "summary.update-line",
    h("span", stateBadge(state)),
    moment(started),
    h("span", duration(ended && toDate(ended) - toDate(started))),
    h("span", TRIGGERS[opening?.match(/TRIGGER_[A-Z_]+/)?.[0]] ?? "–"),
    h("code.muted.clip", id),
  );
  const body = h("div.update-body");
  const ontoggle = ({ target }) => {
    if (!target.open) return opened.delete(id);
    opened.add(id);
    body.replaceChildren(later(() => updateDetails(id, pipeline, signal), signal));
  };
  return h("details", { ontoggle, open: opened.has(id) }, line, body);
}

async function updateDetails(id, pipeline, signal) {
  const own = `WHERE update_id = ${literal(id)}`;
  const work = `
    SELECT dataset, count(*) AS batches, sum(output_rows) AS written, sum(deleted_rows) AS deleted,
           sum(dropped_rows) AS dropped, sum(duration_ms) AS millis
    FROM system.batches ${own} GROUP BY dataset ORDER BY min(timestamp)`;
  const happenings = `
    SELECT timestamp, level, dataset, event_type AS eventType, message
    FROM system.events ${own} ORDER BY timestamp DESC LIMIT 200`;
  const [tables, events] = await Promise.all([records(work, signal, 2000), records(happenings, signal)]);
  const word = (table) => removalWord(pipeline.deployed.value?.tables.find(({ name }) => name === table));
  const columns = [
    ["Table", ({ dataset }) => h("a.name", { href: address("tables", dataset) }, dataset)],
    ["Batches", ({ batches }) => count(batches), "number"],
    ["Written", ({ written }) => count(written), "number"],
    ["Removed", ({ deleted }) => count(deleted), "number"],
    ["Kept out", ({ dataset, dropped }) => removedCell(dropped, word(dataset)), "number"],
    ["Time", ({ millis }) => duration(millis), "number"],
  ];
  return [
    tables.length ? grid("Work done", columns, tables) : h("p.muted", "It committed no batch."),
    eventList(events),
  ];
}
