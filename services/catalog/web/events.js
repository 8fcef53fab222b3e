// Events, newest first, with their messages in full.

import { fill, h } from "./dom.js";
import { eventFeed, KEPT_EVENTS } from "./feeds.js";
import { moment } from "./format.js";
import { empty, grid, loading, page, searchBox } from "./parts.js";
import { problemBox } from "./problem.js";
import { address } from "./routes.js";

const LEVELS = { INFO: ["idle", "Info"], WARN: ["waiting", "Warning"], ERROR: ["failed", "Error"] };
const FILTERS = {
  "All levels": ["INFO", "WARN", "ERROR"],
  "Warnings and errors": ["WARN", "ERROR"],
  Errors: ["ERROR"],
};

export function eventsPage(signal) {
  return page("Events", { subtitle: "Of all pipelines, as they happen" }, eventBrowser(eventFeed(""), signal, true));
}

export function eventBrowser(feed, signal, withPipeline = false) {
  const list = h("div.stack", loading());
  const show = () => {
    if (!feed.value) return fill(list, feed.problem ? problemBox(feed.problem) : loading());
    const wanted = search.value.trim().toLowerCase();
    const text = (event) => [event.pipeline, event.dataset, event.eventType, event.message].join("\n").toLowerCase();
    const shown = feed.value.filter(
      (event) => FILTERS[level.value].includes(event.level) && text(event).includes(wanted),
    );
    const older = h(
      "p.muted",
      `These are from the latest ${KEPT_EVENTS}. Older events are in `,
      h("code", "system.events"),
      ".",
    );
    fill(
      list,
      shown.length
        ? eventList(shown.reverse(), withPipeline)
        : empty(feed.value.length ? "No event matches." : "Nothing has happened yet."),
      feed.value.length === KEPT_EVENTS && older,
    );
  };
  const search = searchBox("Filter events", show);
  const level = h(
    "select",
    { "aria-label": "Level", onchange: show },
    Object.keys(FILTERS).map((label) => h("option", label)),
  );
  feed.watch(signal, show);
  return h("div.stack", h("div.toolbar", search, level), list);
}

export function eventList(events, withPipeline = false) {
  const link = (section, name) => name && h("a", { href: address(section, name) }, name);
  const levelBadge = ([tone, word]) => h(`span.badge.is-${tone}`, word);
  const columns = [
    ["Time", ({ timestamp }) => moment(timestamp), "nowrap muted"],
    ["Level", ({ level }) => levelBadge(LEVELS[level] ?? LEVELS.INFO)],
    withPipeline && ["Pipeline", ({ pipeline }) => link("pipelines", pipeline)],
    ["Event", ({ eventType }) => eventType.replaceAll("_", " "), "nowrap"],
    ["Table", ({ dataset }) => link("tables", dataset)],
    ["Message", ({ message }) => h(message.includes("\n") ? "p.message.mono" : "p.message", message), "wide"],
  ];
  return grid("Events", columns.filter(Boolean), events);
}
