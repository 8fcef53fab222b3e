// A pipeline as nodes and their inputs, and what feeds or follows a node.

/** Its tables, with the folders, brokers and other tables that they read. Sources come before their dependants. */
export function pipelineNodes(tables) {
  const own = new Set(tables.map(({ name }) => name));
  const outside = new Map();
  const nodes = tables.map((dataset) => {
    const { name, kind, inputs, sources } = dataset;
    for (const id of inputs) if (!own.has(id)) outside.set(id, { id, label: id, kind: "outside table", inputs: [] });
    // No table's name has a colon.
    for (const source of sources) outside.set(`:${source}`, sourceNode(`:${source}`, source));
    const all = new Set([...inputs.filter((input) => input !== name), ...sources.map((source) => `:${source}`)]);
    return { id: name, label: name, kind, isOwn: true, dataset, inputs: [...all] };
  });
  return [...outside.values(), ...nodes];
}

function sourceNode(id, source) {
  const isFolder = source.startsWith("files ");
  return {
    id,
    label: isFolder ? source.slice("files ".length) : source,
    kind: isFolder ? "files" : "source",
    inputs: [],
  };
}

/** The ids of a node and of all that is upstream or downstream of it. */
export function lineage(nodes, id) {
  const [upstream, downstream] = [new Set([id]), new Set([id])];
  for (const node of nodes.toReversed()) if (upstream.has(node.id)) node.inputs.forEach((input) => upstream.add(input));
  for (const node of nodes) if (node.inputs.some((input) => downstream.has(input))) downstream.add(node.id);
  return new Set([...upstream, ...downstream]);
}

export function restrict(nodes, ids) {
  return nodes
    .filter(({ id }) => ids.has(id))
    .map((node) => ({ ...node, inputs: node.inputs.filter((id) => ids.has(id)) }));
}
