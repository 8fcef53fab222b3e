// The live graph with what surrounds it: search, zoom, failures, and the panel of the selected table.

import { fill, h } from "./dom.js";
import { tableStats } from "./feeds.js";
import { Graph, ZOOM_STEP } from "./graph.js";
import { inspector } from "./inspector.js";
import { lineage, pipelineNodes, restrict } from "./lineage.js";
import { iconButton, searchBox } from "./parts.js";
import { problemBox, warningBox } from "./problem.js";
import { kindIcon } from "./states.js";

export function graphTab(pipeline, controls, signal) {
  return new GraphTab(pipeline, controls, signal).element;
}

class GraphTab {
  #pipeline;
  #controls;
  #graph;
  #nodes = [];
  #selected = null;
  /** The node whose lineage alone is drawn, if any. */
  #isolated = null;
  #panel = null;
  #panelLife = null;
  #signal;
  #panelPlace = h("div.panel-place");
  #failures = h("div.failures");
  #tally = h("span.muted", { role: "status" });
  #search = searchBox("Find a table", () => this.#onSearch());
  #showAll = h("button.button", { hidden: true, onclick: () => this.#isolate(null) }, "Show all tables");

  constructor(pipeline, controls, signal) {
    [this.#pipeline, this.#controls, this.#signal] = [pipeline, controls, signal];
    this.#graph = new Graph((id) => this.#select(id), signal);
    this.#search.addEventListener("keydown", (event) => event.key === "Enter" && this.#openMatch(event));
    const onkeydown = (event) => event.key === "Escape" && this.#closePanel();
    const stage = h("div.stage", this.#toolbar(), this.#graph.viewport.element);
    this.element = h("div.graph-tab", this.#failures, h("div.graph-row", { onkeydown }, stage, this.#panelPlace));

    let drawn;
    pipeline.deployed.watch(signal, () => {
      const nodes = pipelineNodes(pipeline.deployed.value.tables);
      if (JSON.stringify(nodes) === drawn) return;
      [drawn, this.#nodes] = [JSON.stringify(nodes), nodes];
      this.#isolate(null);
    });
    for (const feed of [pipeline.update, tableStats]) feed.watch(signal, () => this.#showFigures());
  }

  #toolbar() {
    const { viewport } = this.#graph;
    const key = (kind, label) => h("span", h("span.kind", { "data-kind": kind }, kindIcon(kind)), label);
    return h(
      "div.toolbar",
      this.#search,
      this.#tally,
      this.#showAll,
      h("div.legend", key("streaming table", "Streaming table"), key("materialized view", "Materialized view")),
      iconButton("minus", "Zoom out", () => viewport.zoom(1 / ZOOM_STEP)),
      iconButton("plus", "Zoom in", () => viewport.zoom(ZOOM_STEP)),
      iconButton("fit", "Fit to the window", () => viewport.fit()),
    );
  }

  #isolate(id) {
    const selected = this.#nodes.some((node) => node.id === this.#selected) ? this.#selected : null;
    [this.#isolated, this.#showAll.hidden] = [id, !id];
    this.#graph.draw(id ? restrict(this.#nodes, lineage(this.#nodes, id)) : this.#nodes);
    this.#select(selected);
    if (!selected) return;
    this.#graph.goTo(selected);
    this.#graph.focus(selected);
  }

  #select(id) {
    const node = this.#nodes.find((node) => node.id === id);
    const actions = { close: () => this.#closePanel(), isolate: () => this.#isolate(id), controls: this.#controls };
    this.#panelLife?.abort();
    this.#panelLife = new AbortController();
    const signal = AbortSignal.any([this.#panelLife.signal, this.#signal]);
    [this.#selected, this.#panel] = [id, node && inspector(node, this.#pipeline, actions, signal)];
    this.#panelPlace.replaceChildren(this.#panel?.element ?? "");
    this.#emphasise();
    this.#showFigures();
  }

  #closePanel() {
    this.#graph.focus(this.#selected);
    this.#select(null);
  }

  /** The ids of the nodes that the search finds, with an exact match first; null if there is no search. */
  #matches() {
    const wanted = this.#search.value.trim().toLowerCase();
    const rank = ({ label, isOwn }) => (label.toLowerCase() === wanted ? 0 : isOwn ? 1 : 2);
    const found = this.#nodes.filter(({ label }) => label.toLowerCase().includes(wanted));
    return wanted ? found.sort((a, b) => rank(a) - rank(b)).map(({ id }) => id) : null;
  }

  #emphasise() {
    const found = this.#matches();
    fill(this.#tally, found && `${found.length} found`);
    this.#graph.emphasise(this.#selected, found && new Set(found));
  }

  #onSearch() {
    if (this.#isolated) {
      this.#selected = null;
      this.#isolate(null);
    }
    this.#emphasise();
    const first = this.#matches()?.[0];
    if (first) this.#graph.goTo(first);
  }

  #openMatch(event) {
    const first = this.#matches()?.[0];
    if (!first) return;
    // Or the key would go on to click the node.
    event.preventDefault();
    this.#search.value = "";
    this.#select(first);
    this.#graph.focus(first);
  }

  #showFigures() {
    const tables = this.#pipeline.update.value?.tables ?? [];
    const progress = new Map(tables.map((table) => [table.name, table]));
    this.#graph.showFigures(progress, tableStats.value);
    this.#panel?.show(progress.get(this.#selected), tableStats.value?.get(this.#selected));
    const failed = tables.filter(({ state, problem }) => state === "STATE_FAILED" && problem);
    fill(
      this.#failures,
      failed.map(({ name, problem }) => problemBox(problem, `${name} failed`)),
      !tableStats.value &&
        tableStats.problem &&
        warningBox(`Rows and freshness are not known: ${tableStats.problem.message}`),
    );
  }
}
