// The rows of a query.

import { h } from "./dom.js";
import { grid } from "./parts.js";

export function isNumeric(type) {
  return /^(tinyint|smallint|int|bigint|float|double|decimal)\b/i.test(type);
}

export function resultCell({ text }) {
  return text == null ? h("span.null", "NULL") : h("div.value", text);
}

export function resultGrid(label, { columns, rows }) {
  const column = ({ name, type }, at) => [
    [h("span", name), h("small", type.toLowerCase())],
    ({ cells }) => resultCell(cells[at]),
    isNumeric(type) ? "data number" : "data",
  ];
  return grid(label, columns.map(column), rows);
}
