// The rows of a query.

import { h } from "./dom.js";
import { grid } from "./parts.js";

const NUMERIC = /^(tinyint|smallint|int|bigint|float|double|decimal)\b/i;

export function resultGrid(label, { columns, rows }) {
  const column = ({ name, type }, at) => [
    [h("span", name), h("small", type.toLowerCase())],
    ({ cells }) => (cells[at].text == null ? h("span.null", "NULL") : h("div.value", cells[at].text)),
    NUMERIC.test(type) ? "data number" : "data",
  ];
  return grid(label, columns.map(column), rows);
}
