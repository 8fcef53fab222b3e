// One table: its heading, its tabs, and the first two of them.

import { call } from "./api.js";
import { openInConsole } from "./console.js";
import { fill, h } from "./dom.js";
import { tableStats } from "./feeds.js";
import { ago, bytes, count, plural, sentence } from "./format.js";
import { codeBlock } from "./highlight.js";
import { icon } from "./icons.js";
import { empty, facts, grid, iconButton, later, live, section } from "./parts.js";
import { declaringPython } from "./python.js";
import { askRepair } from "./repair.js";
import { resultGrid } from "./result.js";
import { address } from "./routes.js";
import { query, records, tableName } from "./sql.js";
import { statusBadge } from "./states.js";
import { batchesTab } from "./table-batches.js";
import { historyTab } from "./table-history.js";
import { qualityTab } from "./table-quality.js";
import { tabbed } from "./tabs.js";

const PREVIEW_ROWS = 100;

export function tablePage(name, signal) {
  const [subtitle, badge] = [h("p.subtitle"), h("span")];
  const declared = findDeclaration(name, signal);
  // A tab is given the table's `name`, its row of `system.tables` as `stats`, and what its pipeline says of it.
  const tab = (render) => (signal) =>
    later(async () => {
      const stats = await currentStats(name, signal);
      const table = { name, stats, ...(await declared) };
      if (!stats && !table.dataset) return empty(`There is no table ${name}.`);
      if (stats || render === overviewTab) return render(table, signal);
      return empty("This table does not exist yet. Its first batch creates it.");
    }, signal);
  const tabs = tabbed(
    ["tables", name],
    [
      ["", "Overview", tab(overviewTab)],
      ["preview", "Preview", tab(previewTab)],
      ["history", "History", tab(historyTab)],
      ["batches", "Batches", tab(batchesTab)],
      ["quality", "Quality", tab(qualityTab)],
    ],
    signal,
  );

  const showKind = ({ pipeline, dataset }) => {
    const owner = pipeline && h("span", "Pipeline ", h("a", { href: address("pipelines", pipeline) }, pipeline));
    fill(subtitle, h("span", sentence(dataset?.kind ?? "table")), owner);
  };
  declared.then(showKind, () => showKind({}));
  const onRepair = async () => askRepair(name, (await declared.catch(() => ({}))).dataset);
  const repair = h("button.button", { hidden: true, onclick: onRepair }, icon("repair"), "Repair");
  let exists;
  tableStats.watch(signal, () => {
    const stats = tableStats.value?.get(name);
    fill(badge, statusBadge(stats?.status));
    repair.hidden = !stats;
    if (exists === false && stats) tabs.show();
    if (tableStats.value) exists = Boolean(stats);
  });

  const onclick = () => openInConsole(`SELECT * FROM ${tableName(name)} LIMIT ${PREVIEW_ROWS}`);
  const reload = () => {
    tableStats.nudge();
    tabs.show();
  };
  const actions = h(
    "div.actions",
    iconButton("refresh", "Load again", reload),
    repair,
    h("button.button", { onclick }, icon("console"), "Query"),
  );
  const head = h("header.head", h("div.heading", h("div.title", h("h1", name), badge), subtitle), actions, tabs.bar);
  return { title: name, element: h("div.page", head, tabs.body), showTab: tabs.show };
}

function currentStats(name, signal) {
  return new Promise((resolve, reject) => {
    tableStats.watch(signal, () =>
      tableStats.value ? resolve(tableStats.value.get(name)) : reject(tableStats.problem),
    );
  });
}

/** The `pipeline` that declares a table, its `dataset`, its `readers` and any `python`; or none of them. */
async function findDeclaration(name, signal) {
  const stats = await currentStats(name, signal).catch(() => null);
  const { pipelines } = await call("ListPipelines", {}, signal);
  // A table that does not exist yet has no owner, so any pipeline may declare it.
  for (const { name: pipeline } of pipelines.filter((pipeline) => !stats || pipeline.name === stats.pipeline)) {
    const { definition, tables } = await call("GetPipeline", { pipeline }, signal);
    const dataset = tables.find((table) => table.name === name);
    const readers = tables.filter(({ inputs }) => inputs.includes(name)).map((table) => table.name);
    if (dataset) return { pipeline, dataset, readers, python: declaringPython(definition, dataset) };
  }
  return {};
}

function overviewTab({ name, stats, dataset, readers, python }, signal) {
  const declaration = dataset && [
    python && section("Python", codeBlock(python, "python")),
    section(python ? "The SQL that it becomes" : "SQL", codeBlock(dataset.sql)),
    section("Lineage", lineageFacts(dataset, readers)),
  ];
  if (!stats) return [empty("This table does not exist yet. Its first batch creates it."), declaration];
  return [
    live(tableStats, signal, (all) => headline(all.get(name) ?? stats)),
    h(
      "div.halves",
      h(
        "div.stack",
        section(
          "Columns",
          later(() => columnList(name, signal), signal),
        ),
        section(
          "Storage and properties",
          later(() => propertyList(name, signal), signal),
        ),
      ),
      declaration && h("div.stack", declaration),
    ),
  ];
}

function headline(stats) {
  const figures = [
    ["Rows", count(stats.rows)],
    ["Size", bytes(stats.bytes)],
    ["Files", count(stats.files)],
    ["Version", count(stats.version)],
    ["Changed", ago(stats.last_change)],
    ["Growth a day", bytes(stats.bytes_per_day)],
  ];
  return [stats.comment && h("p.message.comment", stats.comment), facts(figures, "tiles")];
}

function lineageFacts({ inputs, sources }, readers) {
  // An input that is given by its path has no page.
  const link = (name) => (name.includes("/") ? h("p", name) : h("p", h("a", { href: address("tables", name) }, name)));
  const reads = [...sources.map((source) => h("p", source)), ...inputs.map(link)];
  return facts(
    [
      ["Reads", reads.length ? reads : "–"],
      ["Read by", readers.length ? readers.map(link) : "–"],
    ],
    "listing",
  );
}

async function columnList(name, signal) {
  const columns = [
    ["Name", (column) => h("span.name", column.col_name)],
    ["Type", (column) => h("code", column.data_type.toLowerCase())],
    ["Comment", ({ comment }) => h("p.message.muted", comment)],
  ];
  return grid("Columns", columns, await records(`DESCRIBE ${tableName(name)}`, signal, 100_000));
}

async function propertyList(name, signal) {
  const ask = (statement) => records(`${statement} ${tableName(name)}`, signal);
  const [[detail], properties] = await Promise.all([ask("DESCRIBE DETAIL"), ask("SHOW TBLPROPERTIES")]);
  const list = (label, text) => text && text !== "[]" && [label, text.slice(1, -1)];
  const pairs = [
    ["Location", detail.location],
    list("Partitioned by", detail.partitionColumns),
    list("Clustered by", detail.clusteringColumns),
    list("Delta features", detail.tableFeatures),
    ...properties.map(({ key, value }) => [h("code", key), value]),
  ];
  return facts(pairs, "listing");
}

async function previewTab({ name }, signal) {
  const result = await query(`SELECT * FROM ${tableName(name)} LIMIT ${PREVIEW_ROWS}`, signal);
  const isAll = result.rows.length < PREVIEW_ROWS && !result.truncated;
  const size = plural(result.rows.length, "row");
  return [h("p.muted", isAll ? size : `${size} of the table, in no particular order`), resultGrid("Preview", result)];
}
