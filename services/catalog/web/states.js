// How the states and kinds of updates and tables are shown: always by a shape or a word as well as a colour.

import { h } from "./dom.js";
import { sentence } from "./format.js";
import { icon } from "./icons.js";

const KNOWN = ["queued", "running", "done", "waiting", "failed", "skipped", "stopped"];

export const TRIGGERS = {
  TRIGGER_UNSPECIFIED: "Triggered",
  TRIGGER_AVAILABLE_NOW: "Triggered",
  TRIGGER_ONCE: "Once",
  TRIGGER_CONTINUOUS: "Continuous",
};

/** "done" for STATE_DONE, and "idle" where there has been no update. */
export function stateWord(state) {
  return KNOWN.find((word) => state === `STATE_${word.toUpperCase()}`) ?? "idle";
}

export function stateIcon(state) {
  const word = stateWord(state);
  return h(`span.state.is-${word}`, { role: "img", "aria-label": word, title: sentence(word) }, icon(word));
}

export function stateBadge(state) {
  const word = stateWord(state);
  return h(`span.badge.is-${word}`, icon(word), sentence(word));
}

/** For the `status` of `system.tables`. */
export function statusBadge(status) {
  const tone = { fresh: "done", stale: "waiting", unreadable: "failed" }[status] ?? "idle";
  return status && h(`span.badge.is-${tone}`, sentence(status));
}

const KIND_ICONS = {
  "streaming table": "stream",
  "materialized view": "view",
  connection: "database",
  mirror: "stream",
  sink: "leave",
  files: "folder",
  source: "events",
};

export function kindIcon(kind) {
  return icon(KIND_ICONS[kind] ?? "table");
}
