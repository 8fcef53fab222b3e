// The Python of a definition, and which of its SQL was made from that.

/** Whether Python made this file of the definition. It then has the name of the Python file. */
export function isGenerated({ files, program }, file) {
  return program ? files.indexOf(file) >= program.sqlFiles : file.path.endsWith(".py");
}

/** The program's files under the paths that the user knows, with those that are run first. Only an admin gets any. */
export function programFiles({ program }) {
  if (!program) return [];
  const folder = `${program.directory}/`;
  const isEntry = ({ path }) => program.entries.some((entry) => plainPath(entry) === path);
  return program.files
    .map(({ path, text }) => ({ path: path.startsWith(folder) ? path.slice(folder.length) : path, text }))
    .sort((a, b) => isEntry(b) - isEntry(a));
}

function plainPath(path) {
  return path.replace(/^(\.\/)+/, "");
}

/** The Python that declares a table, or "". Generated SQL stands on the lines of the Python that it came from. */
export function declaringPython(definition, dataset) {
  const python = programFiles(definition);
  const generated = definition.files.filter((file) => isGenerated(definition, file) && file.path.endsWith(".py"));
  const excerpt = (statement) => {
    const file = generated.find(({ text }) => text.includes(statement));
    const wanted = file && plainPath(file.path).replace(`${definition.program?.directory}/`, "");
    const source = python.find(({ path }) => path === wanted);
    if (!source) return null;
    const first = file.text.slice(0, file.text.indexOf(statement)).split("\n").length - 1;
    return block(source.text.split("\n"), first, first + statement.split("\n").length - 1);
  };
  return [
    ...new Set(
      dataset.sql
        .split(/;(?:\n\n|$)/)
        .filter(Boolean)
        .map(excerpt),
    ),
  ]
    .filter(Boolean)
    .join("\n\n");
}

/** The lines from `first` to `last`, and on to the end of the function or call that they are in. */
function block(lines, first, last) {
  const depth = (line) => line.search(/\S|$/);
  const base = depth(lines[first] ?? "");
  let isDecorator = false;
  let end = first;
  for (; end < lines.length; end++) {
    const text = lines[end].trim();
    if (!text || depth(lines[end]) > base || /^[)\]}#]/.test(text)) continue;
    if (end > last && !isDecorator) break;
    isDecorator = text.startsWith("@");
  }
  while (end > first && /^\s*(#|$)/.test(lines[end - 1])) end--;
  return lines
    .slice(first, end)
    .map((line) => line.slice(Math.min(base, depth(line))))
    .join("\n");
}
