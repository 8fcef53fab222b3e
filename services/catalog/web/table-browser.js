// The tables and their columns, beside the console.

import { h } from "./dom.js";
import { tableStats } from "./feeds.js";
import { iconButton, later, loading, searchBox } from "./parts.js";
import { problemBox } from "./problem.js";
import { quoted, records, tableName } from "./sql.js";

/** A click on a name calls `insert` with it, in quotes. */
export function tableBrowser(insert, signal) {
  const list = h("div.browser-list", loading());
  // Kept, so that a table stays open while the list changes.
  const entries = new Map();
  const entryOf = (name) => entries.get(name) ?? entries.set(name, entry(name, insert, signal)).get(name);
  let shown;
  const show = () => {
    if (!tableStats.value) return list.replaceChildren(tableStats.problem ? problemBox(tableStats.problem) : loading());
    const wanted = search.value.trim().toLowerCase();
    const names = [...tableStats.value.keys()].filter((name) => name.toLowerCase().includes(wanted));
    const wish = JSON.stringify([wanted, names]);
    if (wish === shown) return;
    shown = wish;
    const none = wanted ? "No table matches." : "There are no tables yet.";
    list.replaceChildren(...(names.length ? names.map(entryOf) : [h("p.muted", none)]));
  };
  const search = searchBox("Filter tables", show);
  tableStats.watch(signal, show);
  return h("section.browser", { "aria-label": "Tables" }, search, list);
}

function entry(table, insert, signal) {
  const columns = h("div.browser-columns", { hidden: true });
  const column = ({ col_name: name, data_type: type, comment }) =>
    h(
      "button.pick",
      { title: [name, type.toLowerCase(), comment].filter(Boolean).join("\n"), onclick: () => insert(quoted(name)) },
      h("span.clip", name),
      h("small.clip", type.toLowerCase()),
    );
  const load = async () => (await records(`DESCRIBE ${tableName(table)}`, signal, 100_000)).map(column);
  const flip = () => {
    columns.hidden = !columns.hidden;
    toggle.setAttribute("aria-expanded", !columns.hidden);
    if (!columns.hidden) columns.replaceChildren(later(load, signal));
  };
  const toggle = iconButton("open", `Columns of ${table}`, flip, { "aria-expanded": "false" });
  const pick = h("button.pick", { title: table, onclick: () => insert(tableName(table)) }, h("span.clip", table));
  return h("div", h("div.browser-table", toggle, pick), columns);
}
