// Small pieces that many views are made of.

import { fill, h } from "./dom.js";
import { count } from "./format.js";
import { icon } from "./icons.js";
import { problemBox } from "./problem.js";

/** A view with a heading and no tabs. */
export function page(title, { subtitle, actions }, ...content) {
  const heading = h("div.heading", h("div.title", h("h1", title)), subtitle && h("p.subtitle", subtitle));
  return {
    title,
    element: h("div.page", h("header.head", heading, h("div.actions", actions)), h("div.body", content)),
  };
}

export function section(title, ...content) {
  return h("section", { "aria-label": title }, h("h2", title), content);
}

export function empty(text, ...more) {
  return h("div.empty", h("p", text), more);
}

export function loading() {
  return h("p.loading", icon("running"), "Loading…");
}

/** A place for content that `load` has yet to fetch. A failure is shown there instead. */
export function later(load, signal) {
  const place = h("div.stack", loading());
  load().then(
    (content) => fill(place, content),
    (problem) => signal.aborted || fill(place, problemBox(problem)),
  );
  return place;
}

/** A place that shows `render(value)` for a feed's latest value. */
export function live(feed, signal, render) {
  const place = h("div.stack", loading());
  feed.watch(signal, () => fill(place, feed.value ? render(feed.value) : problemBox(feed.problem)));
  return place;
}

export function iconButton(symbol, label, onclick, attributes = {}) {
  return h(
    "button.button.quiet.square",
    { type: "button", title: label, "aria-label": label, onclick, ...attributes },
    icon(symbol),
  );
}

export function field(label, control, hint = null) {
  return h("div.field", h("label", h("span", label), control), hint && h("small", hint));
}

export function searchBox(label, oninput) {
  return h("input.search", { type: "search", placeholder: label, "aria-label": label, oninput });
}

/** Labels with their values. A pair that is false is left out. */
export function facts(pairs, style = "facts") {
  const fact = ([label, value]) => h("div", h("dt", label), h("dd", value));
  return h(`dl.${style}`, pairs.filter(Boolean).map(fact));
}

/** For a column of the rows that several tables did not take. `word` says what became of one table's. */
export function removedCell(rows, word) {
  return rows > 0 ? [count(rows), " ", h("span.muted", word)] : count(rows);
}

/** A column is `[heading, cell(row), class]`; the class is optional. */
export function grid(label, columns, rows) {
  const head = columns.map(([heading, , style]) => h("th", { scope: "col", class: style }, heading));
  const line = (row) =>
    h(
      "tr",
      columns.map(([, cell, style]) => h("td", { class: style }, [cell(row)])),
    );
  return h(
    "div.grid",
    { tabindex: 0 },
    h("table", { "aria-label": label }, h("thead", h("tr", head)), h("tbody", rows.map(line))),
  );
}
