// All the tables in the storage.

import { access } from "./access.js";
import { fill, h } from "./dom.js";
import { tableStats } from "./feeds.js";
import { ago, bytes, count } from "./format.js";
import { empty, grid, loading, page, searchBox } from "./parts.js";
import { problemBox } from "./problem.js";
import { address } from "./routes.js";
import { statusBadge } from "./states.js";

const COLUMNS = [
  ["Table", ({ name }) => h("a.name", { href: address("tables", name) }, name)],
  ["Pipeline", ({ pipeline }) => (pipeline ? h("a", { href: address("pipelines", pipeline) }, pipeline) : "–")],
  ["Rows", ({ rows }) => count(rows), "number"],
  ["Size", (table) => bytes(table.bytes), "number"],
  ["Growth a day", (table) => bytes(table.bytes_per_day), "number"],
  ["Changed", (table) => [ago(table.last_change), " ", statusBadge(table.status)], "nowrap"],
  ["Comment", ({ comment }) => h("p.message.muted", comment), "wide"],
];

export function tablesPage(signal) {
  const list = h("div.stack", loading());
  const show = () => {
    if (!tableStats.value) return fill(list, tableStats.problem ? problemBox(tableStats.problem) : loading());
    const wanted = search.value.trim().toLowerCase();
    const shown = [...tableStats.value.values()].filter(({ name }) => name.toLowerCase().includes(wanted));
    fill(
      list,
      shown.length ? grid("Tables", COLUMNS, shown) : empty(wanted ? "No table matches." : "There are no tables yet."),
    );
  };
  const search = searchBox("Filter tables", show);
  tableStats.watch(signal, show);
  return page("Tables", { subtitle: access.storage, actions: search }, list);
}
