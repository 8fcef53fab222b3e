// Colours for SQL. It only looks at words, and need not understand them.

import { h } from "./dom.js";

/** Longer text stays plain, so that typing in it stays quick. */
const MOST_CHARACTERS = 200_000;

const KEYWORDS = new Set(
  `add all alter and anti apply as asc auto between by case cast cdc changes check cluster column columns comment
  constraint create cross default delete desc describe distinct drop else end except exists expect fail false flow from
  full function generated group having if ignore in incremental inner insert intersect interval into is join keys lateral
  left like limit live matched materialized merge not null on once optimize or order outer over partition partitioned
  policy private qualify quarantine refresh replace return returns right row scd select semi sequence set show stored
  stream streaming table tables tblproperties temporary then true truncate type union update use using vacuum values view
  violation when where window with`.split(/\s+/),
);

const TOKEN =
  /(?<comment>--.*|\/\*[^]*?(?:\*\/|$))|(?<string>'(?:\\[^]|[^'\\])*'?|"(?:\\[^]|[^"\\])*"?)|`[^`]*`?|(?<parameter>\$\{[^}\n]*\})|(?<number>\d[\w.]*)|(?<word>\w+)|[^\w'"`$/-]+|[^]/g;

/** For each line, its pieces as `[style, text]`. The style of plain text is "". */
export function tokenLines(sql) {
  if (sql.length > MOST_CHARACTERS) return sql.split("\n").map((line) => [["", line]]);
  const lines = [[]];
  for (const match of sql.matchAll(TOKEN)) {
    const group = Object.keys(match.groups).find((name) => match.groups[name]) ?? "";
    const style = group !== "word" ? group : KEYWORDS.has(match[0].toLowerCase()) ? "keyword" : "";
    match[0].split("\n").forEach((text, at) => {
      if (at > 0) lines.push([]);
      if (text) lines.at(-1).push([style, text]);
    });
  }
  return lines;
}

export function paint(pieces) {
  return pieces.map(([style, text]) => (style ? h(`span.sql-${style}`, text) : text));
}

export function sqlBlock(sql) {
  return h(
    "pre.sql",
    tokenLines(sql.trim()).map((pieces) => [paint(pieces), "\n"]),
  );
}
