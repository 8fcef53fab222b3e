// A query's result as a file that a spreadsheet opens without running anything in it.

import { h } from "./dom.js";
import { isNumeric } from "./result.js";

/** Without it, Excel does not read the file as UTF-8. */
const BYTE_ORDER_MARK = "\uFEFF";

/** As in `COPY .. TO`. A number with a sign, or a telephone number, can do no harm. */
const FORMULA = /^[\s\x85]*(?:[=@][^]|[+-][^]*[^\d .,\-()eE])/;

function textField(text) {
  return `"${FORMULA.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

export function downloadCsv({ columns, rows, truncated }) {
  const field = ({ text }, at) => (text == null ? "" : isNumeric(columns[at].type) ? text : textField(text));
  const lines = [columns.map(({ name }) => textField(name)), ...rows.map(({ cells }) => cells.map(field))];
  const content = [BYTE_ORDER_MARK, ...lines.map((fields) => `${fields.join(",")}\r\n`)];
  const href = URL.createObjectURL(new Blob(content, { type: "text/csv;charset=utf-8" }));
  h("a", { href, download: truncated ? `result-first-${rows.length}-rows.csv` : "result.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
