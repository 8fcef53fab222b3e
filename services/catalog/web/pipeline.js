// One pipeline: its heading, its controls and its tabs.

import { Controls } from "./controls.js";
import { deploymentsTab } from "./deployments.js";
import { fill, h } from "./dom.js";
import { pipelineEditor } from "./editor.js";
import { eventBrowser } from "./events.js";
import { pipelineFeeds, pipelines, tableStats } from "./feeds.js";
import { ago, count, duration, moment, plural } from "./format.js";
import { graphTab } from "./graph-tab.js";
import { grid, loading, removedCell } from "./parts.js";
import { problemBox } from "./problem.js";
import { address } from "./routes.js";
import { removalWord } from "./rules.js";
import { kindIcon, stateBadge, stateWord, TRIGGERS } from "./states.js";
import { tabbed } from "./tabs.js";
import { updatesTab } from "./updates.js";

export function pipelinePage(name, signal) {
  const pipeline = pipelineFeeds(name, signal);
  const controls = new Controls(pipeline);
  const [badge, subtitle, actions] = [h("span", { role: "status" }), h("p.subtitle"), h("div.actions")];
  const showHead = () => {
    if (pipeline.deployed.value && pipeline.deployed.problem?.kind === "PROBLEM_KIND_NOT_FOUND") {
      fill(subtitle, "This pipeline has been deleted.");
      for (const part of [badge, actions]) fill(part);
      return;
    }
    if (!pipeline.deployed.value || !pipeline.update.value) return;
    fill(badge, stateBadge(pipeline.update.value.state));
    fill(subtitle, summary(pipeline));
    fill(actions, controls.pipelineButtons());
  };
  for (const feed of [pipeline.deployed, pipeline.update, pipelines]) feed.watch(signal, showHead);

  const tabs = tabbed(
    ["pipelines", name],
    [
      ["", "Graph", withDefinition(pipeline, (signal) => graphTab(pipeline, controls, signal))],
      ["list", "List", withDefinition(pipeline, (signal) => listTab(pipeline, signal))],
      ["updates", "Updates", (signal) => updatesTab(pipeline, signal)],
      ["events", "Events", (signal) => eventBrowser(pipeline.events, signal)],
      ["source", "Source", withDefinition(pipeline, (signal) => pipelineEditor(pipeline.deployed, signal))],
      ["deployments", "Deployments", (signal) => deploymentsTab(pipeline, signal)],
    ],
    signal,
  );
  const head = h("header.head", h("div.heading", h("div.title", h("h1", name), badge), subtitle), actions, tabs.bar);
  return { title: name, element: h("div.page", head, controls.outcome, tabs.body), showTab: tabs.show };
}

/** Holds a tab back until the definition is known. */
function withDefinition({ deployed }, render) {
  return (signal) => {
    const place = h("div.stack", loading());
    let isShown = false;
    deployed.watch(signal, () => {
      if (isShown) return;
      isShown = Boolean(deployed.value);
      fill(place, isShown ? render(signal) : problemBox(deployed.problem));
    });
    return place;
  };
}

function summary({ name, deployed, update }) {
  const { tables, trigger, state } = update.value;
  const tally = Object.entries(Object.groupBy(tables, (table) => stateWord(table.state)));
  const nextRun = pipelines.value?.find((pipeline) => pipeline.name === name)?.nextRun;
  const parts = [
    plural(deployed.value.tables.length, "table"),
    state === "STATE_UNSPECIFIED" ? "No update yet" : `${TRIGGERS[trigger]} update`,
    tally.map(([word, group]) => `${group.length} ${word}`).join(", "),
    nextRun && ["Next run ", moment(nextRun)],
  ];
  return parts.filter(Boolean).map((part) => h("span", part));
}

/** What the graph shows, as rows. */
function listTab({ deployed, update }, signal) {
  const place = h("div.stack");
  const columns = [
    ["Table", ({ name, kind }) => h("a.name", { href: address("tables", name), title: kind }, kindIcon(kind), name)],
    ["State", ({ progress }) => stateBadge(progress?.state)],
    ["Rows", ({ stats }) => count(stats?.rows), "number"],
    ["Changed", ({ stats }) => ago(stats?.last_change), "nowrap"],
    ["Written", ({ progress }) => count(progress?.outputRows), "number"],
    ["Kept out", ({ progress, dataset }) => removedCell(progress?.droppedRows, removalWord(dataset)), "number"],
    ["Backlog", ({ progress }) => count(progress?.backlog), "number"],
    ["Time", ({ progress }) => duration(progress?.durationMs), "number"],
    ["Strategy", ({ progress }) => h("span", { title: progress?.reason }, progress?.strategy || "–")],
  ];
  const show = () => {
    const progress = new Map(update.value?.tables.map((table) => [table.name, table]));
    const row = (table) => ({
      ...table,
      dataset: table,
      progress: progress.get(table.name),
      stats: tableStats.value?.get(table.name),
    });
    fill(place, grid("Tables", columns, deployed.value.tables.map(row)));
  };
  for (const feed of [deployed, update, tableStats]) feed.watch(signal, show);
  return place;
}
