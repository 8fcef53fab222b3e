// What one node of the graph says, and how much room it needs.

import { h } from "./dom.js";
import { ago, plural, short } from "./format.js";
import { removalWord } from "./rules.js";
import { kindIcon, stateIcon } from "./states.js";

const ruler = document.createElement("canvas").getContext("2d");

/** In a large graph a node is one line. Sizes are in pixels, and go with those in graph.css. */
export function sizeNodes(nodes, isCompact) {
  ruler.font = `600 13px ${getComputedStyle(document.body).fontFamily}`;
  const textWidth = (node) => Math.ceil(ruler.measureText(shortLabel(node)).width);
  const size = (node) => {
    const text = textWidth(node);
    if (!node.isOwn) return { width: Math.min(text + 44, 200), height: 28 };
    if (isCompact) return { width: Math.min(text, 240) + 204, height: 30, fills: true };
    return { width: Math.min(Math.max(text + 76, 204), 320), height: 66, fills: true };
  };
  return nodes.map((node) => ({ ...node, ...size(node) }));
}

/** The end of a path is what tells it from the others. */
function shortLabel({ label, kind }) {
  const parts = label.split("/").filter(Boolean);
  return kind === "files" && parts.length > 2 ? `…/${parts.slice(-2).join("/")}` : label;
}

/** `stats` is null if there is no such table, and undefined until that is known. */
export function nodeContent(node, progress, stats) {
  const name = [
    h("span.kind", { "data-kind": node.kind }, kindIcon(node.kind)),
    h("span.node-name.clip", shortLabel(node)),
  ];
  if (!node.isOwn) return name;
  const dropped = Number(progress?.droppedRows ?? 0);
  const waiting = node.kind === "sink" ? " waiting" : "";
  const isStale = stats?.status === "stale";
  return [
    name,
    stateIcon(progress?.state),
    h(
      "span.node-facts",
      stats === null && (node.kind === "connection" ? "Connection" : "Not created yet"),
      stats !== null && h("span.node-rows", stats?.rows == null ? "–" : plural(stats.rows, "row", short) + waiting),
      stats?.last_change &&
        h(isStale ? "span.node-age.stale" : "span.node-age", isStale && "stale, ", ago(stats.last_change)),
    ),
    dropped > 0 && removedRows(dropped, removalWord(node.dataset)),
  ];
}

function removedRows(rows, word) {
  return h("span.node-dropped", { class: word !== "dropped" && "long" }, `${short(rows)} ${word}`);
}
