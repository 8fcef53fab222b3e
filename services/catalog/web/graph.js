// The drawing of a pipeline: nodes that are buttons, the edges between them, and moving about by keyboard.

import { fill, h, svg } from "./dom.js";
import { nodeContent, sizeNodes } from "./graph-node.js";
import { layOut } from "./layout.js";
import { lineage } from "./lineage.js";
import { stateWord } from "./states.js";
import { Viewport } from "./viewport.js";

const MOST_ROOMY_TABLES = 24;
const ARROW = 6;
export const ZOOM_STEP = 1.25;

export class Graph {
  #nodes = [];
  #boxes = new Map();
  #buttons = new Map();
  #shapes = new Map();
  #edges = [];
  /** What each node was last drawn from. */
  #drawn = new Map();
  #onSelect;

  constructor(onSelect, signal) {
    this.#onSelect = onSelect;
    this.viewport = new Viewport(signal);
    this.viewport.element.setAttribute("role", "group");
    this.viewport.element.setAttribute("aria-label", "Graph. The arrow keys move between tables.");
  }

  draw(nodes) {
    const isCompact = nodes.filter(({ isOwn }) => isOwn).length > MOST_ROOMY_TABLES;
    const layout = layOut(
      sizeNodes(nodes, isCompact),
      isCompact ? { columnGap: 72, rowGap: 8 } : { columnGap: 52, rowGap: 28 },
    );
    [this.#nodes, this.#boxes, this.#drawn] = [nodes, layout.boxes, new Map()];
    this.#buttons = new Map(nodes.map((node) => [node.id, this.#button(node)]));
    this.#edges = layout.edges.map(({ from, to, stretches }) => ({
      from,
      to,
      path: svg("path.edge", { d: outline(stretches) }),
    }));
    const lines = svg(
      "svg.edges",
      { width: layout.width, height: layout.height, "aria-hidden": "true" },
      this.#edges.map(({ path }) => path),
    );
    this.viewport.canvas.classList.toggle("compact", isCompact);
    this.viewport.canvas.replaceChildren(lines, ...this.#buttons.values());
    this.#shapes = this.viewport.reset(layout);
    this.#makeTabStop((nodes.find(({ isOwn }) => isOwn) ?? nodes[0])?.id);
  }

  /** Takes maps by name, of the update's progress and of `system.tables`. */
  showFigures(progress, stats) {
    for (const node of this.#nodes) {
      const [own, row] = [progress.get(node.id), stats ? (stats.get(node.id) ?? null) : undefined];
      const shown = [own?.state, own?.droppedRows, row === null, row?.rows, row?.last_change, row?.status].join();
      if (this.#drawn.get(node.id) === shown) continue;
      this.#drawn.set(node.id, shown);
      fill(this.#buttons.get(node.id), nodeContent(node, own, row));
      for (const element of [this.#buttons.get(node.id), this.#shapes.get(node.id)])
        element.dataset.state = stateWord(own?.state);
    }
    for (const { to, path } of this.#edges)
      path.classList.toggle("flowing", progress.get(to)?.state === "STATE_RUNNING");
  }

  /** Fades all but the nodes that a search `found`, or else all but the lineage of the `selected` one. */
  emphasise(selected, found) {
    const kept = found ?? (selected ? lineage(this.#nodes, selected) : null);
    for (const [id, button] of this.#buttons) {
      button.setAttribute("aria-pressed", id === selected);
      for (const element of [button, this.#shapes.get(id)])
        element.classList.toggle("faded", Boolean(kept) && !kept.has(id));
    }
    for (const { from, to, path } of this.#edges) {
      const isKept = Boolean(kept?.has(from) && kept.has(to));
      path.classList.toggle("faded", Boolean(kept) && !isKept);
      path.classList.toggle("traced", isKept);
    }
  }

  goTo(id) {
    this.viewport.goTo(this.#boxes.get(id));
  }

  focus(id) {
    this.#buttons.get(id)?.focus({ preventScroll: true });
  }

  #button(node) {
    const box = this.#boxes.get(node.id);
    const onfocus = ({ target }) => {
      this.#makeTabStop(node.id);
      // Under a mouse, the node must stay where it is until the click is over.
      if (target.matches(":focus-visible")) this.viewport.reveal(box);
    };
    const onclick = () => {
      this.#onSelect(node.id);
      this.viewport.reveal(this.#boxes.get(node.id));
    };
    return h(node.isOwn ? "button.node" : "button.node.outside", {
      "data-name": node.id,
      title: `${node.label} (${node.kind})`,
      style: { left: `${box.x}px`, top: `${box.y}px`, width: `${box.width}px`, height: `${box.height}px` },
      onclick,
      onfocus,
      onkeydown: (event) => this.#onKey(event, node),
    });
  }

  #makeTabStop(wanted) {
    for (const [id, button] of this.#buttons) button.tabIndex = id === wanted ? 0 : -1;
  }

  #onKey(event, node) {
    const here = this.#boxes.get(node.id);
    const distance = ({ id }) => Math.hypot(this.#boxes.get(id).x - here.x, middle(this.#boxes.get(id)) - middle(here));
    const moveTo = (test) => () =>
      this.focus(this.#nodes.filter(test).sort((a, b) => distance(a) - distance(b))[0]?.id);
    const inColumn = (direction) => (other) => {
      const box = this.#boxes.get(other.id);
      return box.x + box.width === here.x + here.width && Math.sign(box.y - here.y) === direction;
    };
    const action = {
      ArrowLeft: moveTo(({ id }) => node.inputs.includes(id)),
      ArrowRight: moveTo(({ inputs }) => inputs.includes(node.id)),
      ArrowUp: moveTo(inColumn(-1)),
      ArrowDown: moveTo(inColumn(1)),
      "+": () => this.viewport.zoom(ZOOM_STEP),
      "=": () => this.viewport.zoom(ZOOM_STEP),
      "-": () => this.viewport.zoom(1 / ZOOM_STEP),
      0: () => this.viewport.fit(),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }
}

function middle({ y, height }) {
  return y + height / 2;
}

/** Level through each lane, curved between columns, and with an arrowhead. */
function outline([source, ...rest]) {
  let [x, y, path] = [source.right, source.y, `M${source.right} ${source.y}`];
  for (const next of rest) {
    const isLast = next === rest.at(-1);
    const end = isLast ? next.left - ARROW - 2 : next.left;
    const bend = (x + end) / 2;
    path += `C${bend} ${y} ${bend} ${next.y} ${end} ${next.y}`;
    path += isLast ? `h${ARROW}m-4 -3.5l4 3.5l-4 3.5` : `H${next.right}`;
    [x, y] = [next.right, next.y];
  }
  return path;
}
