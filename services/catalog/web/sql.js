// Asking questions in SQL, with names and values that stay what they are.

import { call } from "./api.js";

/** An expression for a string. It is cut inside each `${`, which would otherwise start a parameter. */
export function literal(text) {
  const pieces = text.split(/(?<=\$)(?=\{)/).map((piece) => `'${piece.replace(/[\\']/g, "\\$&")}'`);
  return pieces.length === 1 ? pieces[0] : `concat(${pieces.join(", ")})`;
}

export function quoted(name) {
  return `\`${name.replaceAll("`", "``")}\``;
}

/** A table's full name. No part of one holds a dot. */
export function tableName(name) {
  return name.split(".").map(quoted).join(".");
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
