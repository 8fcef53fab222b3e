// The statements that repair a table, ready to be edited in the console.

import { openInConsole } from "./console.js";
import { ask } from "./dialog.js";
import { fill, h } from "./dom.js";
import { codeBlock } from "./highlight.js";
import { tableName } from "./sql.js";

/** `[title, what it does, statement]`, for those that suit the table. `dataset` is unset if no pipeline declares it. */
function repairs(name, dataset) {
  const table = tableName(name);
  const isStreaming = dataset?.kind === "streaming table";
  const readsFiles = isStreaming && dataset.sources.some((source) => source.startsWith("files "));
  const condition = "some_column = 'some value'";
  return [
    readsFiles && [
      "Reload a file",
      "Replaces the rows that came from one file. system.files lists the paths.",
      `ALTER TABLE ${table} RELOAD FILE 'path/of/the/file'`,
    ],
    (isStreaming || !dataset) && [
      "Replace some rows",
      "Swaps the rows that meet a condition, such as one day's, for those of a query.",
      `INSERT INTO ${table} BY NAME REPLACE WHERE ${condition}\nSELECT * FROM corrected_rows`,
    ],
    [
      "Erase rows for good",
      "The table and those below it lose their earlier versions. With DRY RUN, it only counts.",
      `ERASE FROM ${table} WHERE ${condition} DRY RUN`,
    ],
    isStreaming && [
      "Read the source again",
      "The next update starts from the beginning. The table keeps its rows, so some may come twice.",
      `ALTER TABLE ${table} RESET CHECKPOINT`,
    ],
    [
      "Rename the table",
      "Keeps its checkpoints and those of its readers. Change the name in the pipeline too.",
      `ALTER TABLE ${table} RENAME TO ${tableName(`${name}_new`)}`,
    ],
    [
      "Make a copy to try things on",
      "Copies no data, and leaves this table as it is.",
      `CREATE TABLE ${tableName(`${name}_copy`)} SHALLOW CLONE ${table}`,
    ],
  ].filter(Boolean);
}

export async function askRepair(name, dataset) {
  const [all, shown] = [repairs(name, dataset), h("div")];
  let chosen;
  const choose = (sql) => fill(shown, codeBlock((chosen = sql)));
  const option = ([title, effect, sql], at) =>
    h(
      "label.check",
      h("input", { type: "radio", name: "repair", checked: at === 0, onchange: () => choose(sql) }),
      h("span", title, h("small", effect)),
    );
  choose(all[0][2]);
  const content = [h("div.choices", all.map(option)), shown, h("p.muted", "Nothing happens until you run it there.")];
  if (await ask({ title: `Repair ${name}`, content, verb: "Open in the console" })) openInConsole(chosen);
}
