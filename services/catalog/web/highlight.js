// Colours for SQL, Python and YAML. It only looks at words, and need not understand them.

import { h } from "./dom.js";

/** Longer text stays plain, so that typing in it stays quick. */
const MOST_CHARACTERS = 200_000;

const SQL_KEYWORDS = new Set(
  `add all alter and anti apply as asc auto between by case cast cdc changes check checkpoint clone cluster column columns
  comment constraint copy create cross deep default delete desc describe distinct drop dry else end erase except exists
  expect fail false file flow from full function generated group having if ignore in incremental inner insert intersect
  interval into is join keys lateral latest left like limit live matched materialized merge move not null of on once
  optimize or order outer over partition partitioned policy private qualify quarantine refresh reload rename replace reset
  return returns right row run scd select semi sequence set shallow show starting stored stream streaming table tables
  tblproperties temporary then to true truncate type union update use using vacuum values view violation when where window
  with`.split(/\s+/),
);

const PYTHON_KEYWORDS = new Set(
  `False None True and as assert async await break class continue def del elif else except finally for from global if
  import in is lambda nonlocal not or pass raise return try while with yield`.split(/\s+/),
);

/** The name of a group is the style of what it matches. A `word` is plain, unless it is a keyword. */
const LANGUAGES = {
  sql: {
    token:
      /(?<comment>--.*|\/\*[^]*?(?:\*\/|$))|(?<string>'(?:\\[^]|[^'\\])*'?|"(?:\\[^]|[^"\\])*"?)|`[^`]*`?|(?<parameter>\$\{[^}\n]*\})|(?<number>\d[\w.]*)|(?<word>\w+)|[^\w'"`$/-]+|[^]/g,
    isKeyword: (word) => SQL_KEYWORDS.has(word.toLowerCase()),
  },
  python: {
    token:
      /(?<comment>#.*)|(?<string>[rbfuRBFU]{0,2}(?:("""|''')(?:\\[^]|[^\\])*?(?:\3|$)|'(?:\\[^]|[^'\\\n])*'?|"(?:\\[^]|[^"\\\n])*"?))|(?<parameter>@[\w.]+)|(?<number>\d[\w.]*)|(?<word>\w+)|[^\w'"#@]+|[^]/g,
    isKeyword: (word) => PYTHON_KEYWORDS.has(word),
  },
  yaml: { token: /(?<comment>(?<!\S)#.*)|(?<keyword>[\w./]+(?=:(?:\s|$)))|[\w./]+|[^\w./#]+|[^]/g },
  plain: { token: /(?<word>[^]+)/g, isKeyword: () => false },
};

/** For each line, its pieces as `[style, text]`. The style of plain text is "". */
export function tokenLines(code, language = "sql") {
  const { token, isKeyword } = LANGUAGES[code.length > MOST_CHARACTERS ? "plain" : language];
  const lines = [[]];
  for (const match of code.matchAll(token)) {
    const group = Object.keys(match.groups).find((name) => match.groups[name]) ?? "";
    const style = group !== "word" ? group : isKeyword(match[0]) ? "keyword" : "";
    match[0].split("\n").forEach((text, at) => {
      if (at > 0) lines.push([]);
      if (text) lines.at(-1).push([style, text]);
    });
  }
  return lines;
}

export function paint(pieces) {
  return pieces.map(([style, text]) => (style ? h(`span.code-${style}`, text) : text));
}

export function codeBlock(code, language = "sql") {
  return h(
    "pre.code",
    tokenLines(code.replace(/^\s*\n|\s+$/g, ""), language).map((pieces) => [paint(pieces), "\n"]),
  );
}
