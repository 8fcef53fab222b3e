// Asking questions in SQL, with names and values that stay what they are.

import { call } from "./api.js";

/** A string literal. `$` is escaped too, so that `${..}` is not taken for a parameter. */
export function literal(text) {
  return `'${text.replace(/[\\']/g, "\\$&").replaceAll("$", "\\u0024")}'`;
}

/** A table's full name. No part of one holds a dot. */
export function tableName(name) {
  const quote = (part) => `\`${part.replaceAll("`", "``")}\``;
  return name.split(".").map(quote).join(".");
}

export function query(sql, signal, maxRows = 0) {
  return call("Query", { sql, maxRows }, signal);
}

/** The rows as objects, whose values are text or null. */
export async function records(sql, signal, maxRows = 0) {
  const { columns, rows } = await query(sql, signal, maxRows);
  const record = ({ cells }) => Object.fromEntries(columns.map(({ name }, at) => [name, cells[at].text ?? null]));
  return rows.map(record);
}
