// The panel beside the graph, about the selected node.

import { fill, h } from "./dom.js";
import { ago, bytes, count, duration, sentence, short } from "./format.js";
import { tableDetails } from "./inspector-details.js";
import { facts, iconButton } from "./parts.js";
import { address } from "./routes.js";
import { removalWord } from "./rules.js";
import { stateBadge, statusBadge } from "./states.js";

const EXPLANATIONS = {
  STATE_QUEUED: "Its inputs are not ready.",
  STATE_WAITING: "It has no table yet, because no input has arrived.",
  STATE_SKIPPED: "Something that it depends on failed.",
};

/** `show(progress, stats)` brings it up to date. */
export function inspector(node, pipeline, { close, isolate, controls }, signal) {
  const details = tableDetails(node, pipeline, signal);
  const [figures, links, buttons] = [h("div.stack"), h("div.actions"), h("div.actions")];
  const element = h(
    "aside.inspector",
    { "aria-label": "Selected table" },
    h("header", h("div", h("p.label", sentence(node.kind)), h("h2", node.label)), iconButton("close", "Close", close)),
    links,
    figures,
    buttons,
    details.element,
  );
  const show = (progress, stats) => {
    fill(
      links,
      (node.isOwn || stats) && h("a.button.primary", { href: address("tables", node.id) }, "Open table"),
      h("button.button", { onclick: isolate }, "Only its lineage"),
    );
    fill(figures, stats && tableFacts(stats), progress && updateFacts(progress, node.dataset));
    details.show(progress, stats);
    fill(buttons, node.isOwn && controls.tableButtons(node.id));
  };
  return { element, show };
}

function tableFacts(stats) {
  return [
    stats.comment && h("p.message.muted", stats.comment),
    facts([
      ["Rows", count(stats.rows)],
      ["Size", bytes(stats.bytes)],
      ["Changed", ago(stats.last_change)],
      stats.status && ["Freshness", statusBadge(stats.status)],
    ]),
  ];
}

function updateFacts(progress, dataset) {
  const hasBatches = progress.batches > 0;
  return [
    h("div.panel-heading", h("h3", "Latest update"), stateBadge(progress.state)),
    EXPLANATIONS[progress.state] && h("p.muted", EXPLANATIONS[progress.state]),
    facts([
      ["Batches", count(progress.batches)],
      ["Rows written", count(progress.outputRows)],
      progress.deletedRows > 0 && ["Rows removed", count(progress.deletedRows)],
      [`Rows ${removalWord(dataset)}`, count(progress.droppedRows)],
      progress.backlog > 0 && ["Backlog", count(progress.backlog)],
      hasBatches && ["Time", duration(progress.durationMs)],
      progress.rowsPerSecond > 0 && ["Rows a second", short(progress.rowsPerSecond)],
      progress.strategy && ["Strategy", progress.strategy],
    ]),
    progress.reason && h("p.message.reason", sentence(progress.reason)),
  ];
}
