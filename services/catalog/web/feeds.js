// All that the page keeps up to date, and how often it asks.

import { call, stream } from "./api.js";
import { Feed } from "./feed.js";
import { records } from "./sql.js";

export const KEPT_EVENTS = 500;

/** The deployed pipelines' summaries. */
export const pipelines = new Feed(
  async (publish, signal) => publish((await call("ListPipelines", {}, signal)).pipelines),
  { least: 200, usual: 5000 },
);

/** The rows of `system.tables`, by name. It reads every table's log, so it is asked sparingly. */
export const tableStats = new Feed(
  async (publish, signal) => {
    const rows = await records("SELECT * FROM system.tables ORDER BY name", signal, 100_000);
    publish(new Map(rows.map((row) => [row.name, row])));
  },
  { least: 3000, usual: 30_000, restFactor: 3 },
);

/** The latest events of a pipeline, or of all with "", oldest first. */
export function eventFeed(pipeline) {
  let events = [];
  const read = async (publish, signal) => {
    const request = () => ({ pipeline, after: events.at(-1)?.position ?? "0", last: KEPT_EVENTS });
    const add = (message) => (events = [...events, ...message.events].slice(-KEPT_EVENTS));
    // The past comes in a call of its own, whose end tells "none" from "not yet".
    for await (const message of stream("WatchEvents", request(), signal)) add(message);
    publish(events);
    for await (const message of stream("WatchEvents", { ...request(), follow: true }, signal)) publish(add(message));
  };
  return new Feed(read, { least: 200, usual: 3000 });
}

/** What is known of one pipeline: `deployed` (its definition and tables), its latest `update`, and its `events`. */
export function pipelineFeeds(pipeline, signal) {
  const deployed = new Feed(async (publish, signal) => publish(await call("GetPipeline", { pipeline }, signal)), {
    least: 200,
    usual: 60_000,
  });
  const follow = async (publish, signal) => {
    for await (const message of stream("WatchUpdate", { pipeline }, signal)) publish(message);
  };
  const update = new Feed(follow, { least: 200, usual: 15_000 });
  const events = eventFeed(pipeline);

  let seen = null;
  events.watch(signal, () => {
    if (!events.value) return;
    const fresh = events.value.filter((event) => seen !== null && Number(event.position) > seen);
    seen = Number(events.value.at(-1)?.position ?? 0);
    if (fresh.some((event) => event.eventType === "deployed")) deployed.nudge();
    if (fresh.some((event) => event.eventType === "update_started")) update.nudge();
  });

  let [lastState, lastWork] = [];
  update.watch(signal, () => {
    if (!update.value) return;
    const { updateId, state, tables } = update.value;
    const work = `${updateId} ${state} ${tables.reduce((sum, table) => sum + Number(table.batches), 0)}`;
    if (lastState !== undefined && state !== lastState) pipelines.nudge();
    if (lastWork !== undefined && work !== lastWork) tableStats.nudge();
    [lastState, lastWork] = [state, work];
  });
  return { name: pipeline, deployed, update, events };
}
