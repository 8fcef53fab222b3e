// Lays out an acyclic graph from left to right: columns, then an order with few crossings, then heights.

const SWEEPS = 12;
const SETTLING_ROUNDS = 24;
const LANE_HEIGHT = 4;

/**
 * `nodes` are `{id, inputs, width, height}`, sources before their dependants. Gives a box for each id, and for each
 * edge the level stretches `{left, right, y}` that it passes through, from its source's box to its target's.
 */
export function layOut(nodes, { columnGap, rowGap }) {
  const cells = new Map(nodes.map(({ id, width, height }) => [id, { width, height, before: [], after: [] }]));
  assignColumns(nodes, cells);
  const paths = nodes.flatMap(({ id, inputs }) =>
    inputs.map((from) => ({ from, to: id, cells: connect(cells.get(from), cells.get(id)) })),
  );

  const parts = connectedParts(cells.values()).map(orderColumns);
  const widths = [];
  for (const cell of parts.flat(2)) widths[cell.column] = Math.max(widths[cell.column] ?? 0, cell.width);
  const lefts = [0];
  for (const width of widths) lefts.push(lefts.at(-1) + width + columnGap);
  let top = 0;
  for (const columns of parts) top = placeRows(columns, top, rowGap) + rowGap * 1.5;

  // A cell that is narrower than its column stands at the right of it.
  const right = ({ column }) => lefts[column] + widths[column];
  const box = (cell) => ({
    x: right(cell) - cell.width,
    y: cell.y - cell.height / 2,
    width: cell.width,
    height: cell.height,
  });
  const stretch = (cell) => ({ left: lefts[cell.column], right: right(cell), y: cell.y });
  return {
    boxes: new Map([...cells].map(([id, cell]) => [id, box(cell)])),
    edges: paths.map(({ from, to, cells }) => ({ from, to, stretches: cells.map(stretch) })),
    width: Math.max(0, lefts.at(-1) - columnGap),
    height: Math.max(0, top - rowGap * 1.5),
  };
}

/** Each node goes just after its last input, and one that has none just before its first reader. */
function assignColumns(nodes, cells) {
  const readers = new Map(nodes.map(({ id }) => [id, []]));
  for (const { id, inputs } of nodes) {
    cells.get(id).column = Math.max(-1, ...inputs.map((input) => cells.get(input).column)) + 1;
    for (const input of inputs) readers.get(input).push(cells.get(id));
  }
  for (const { id, inputs } of nodes.toReversed()) {
    const columns = readers.get(id).map(({ column }) => column);
    if (inputs.length === 0 && columns.length > 0) cells.get(id).column = Math.min(...columns) - 1;
  }
}

/** An edge that skips columns takes a lane in each, which all the edges from its source share. */
function connect(source, target) {
  const join = (left, right) => {
    left.after.push(right);
    right.before.push(left);
    return right;
  };
  const path = [source];
  for (let column = source.column + 1; column < target.column; column++) {
    const last = path.at(-1);
    last.lane ??= join(last, { column, width: 0, height: LANE_HEIGHT, before: [], after: [] });
    path.push(last.lane);
  }
  return [...path, join(path.at(-1), target)];
}

/** Each part's cells come in depth-first order, which already draws a tree without crossings. */
function connectedParts(cells) {
  const [parts, seen] = [[], new Set()];
  for (const first of cells) {
    const [part, stack] = [[], [first]];
    while (stack.length) {
      const cell = stack.pop();
      if (seen.has(cell)) continue;
      seen.add(cell);
      part.push(cell);
      stack.push(...cell.after.toReversed(), ...cell.before.toReversed());
    }
    if (part.length) parts.push(part);
  }
  return parts;
}

/** Sorts each column by where its neighbours are, to and fro, and keeps the best order that it meets. */
function orderColumns(part) {
  const columns = Object.values(Object.groupBy(part, ({ column }) => column));
  columns.forEach(number);
  let best = { crossings: countCrossings(columns), columns: columns.map((column) => [...column]) };
  for (let sweep = 0; sweep < SWEEPS && best.crossings > 0; sweep++) {
    const side = sweep % 2 ? "after" : "before";
    for (const column of sweep % 2 ? columns.toReversed() : columns) {
      sortByNeighbours(column, side);
      number(column);
    }
    columns.forEach(swapNeighbours);
    const crossings = countCrossings(columns);
    if (crossings < best.crossings) best = { crossings, columns: columns.map((column) => [...column]) };
  }
  return best.columns;
}

function number(column) {
  column.forEach((cell, row) => (cell.row = row));
}

/** Cells with no neighbour on that side keep their rows. */
function sortByNeighbours(column, side) {
  const movable = column.filter((cell) => cell[side].length > 0);
  const rows = movable.map(({ row }) => row);
  const centres = new Map(movable.map((cell) => [cell, mean(cell[side].map(({ row }) => row))]));
  movable.sort((a, b) => centres.get(a) - centres.get(b)).forEach((cell, at) => (column[rows[at]] = cell));
}

/** Lets each cell rise for as long as that undoes crossings. */
function swapNeighbours(column) {
  const gain = (upper, lower, side) => {
    let sum = 0;
    for (const a of upper[side]) for (const b of lower[side]) sum += Math.sign(a.row - b.row);
    return sum;
  };
  for (let start = 1; start < column.length; start++) {
    for (let row = start; row > 0; row--) {
      const [upper, lower] = [column[row - 1], column[row]];
      if (gain(upper, lower, "before") + gain(upper, lower, "after") <= 0) break;
      [column[row - 1], column[row]] = [lower, upper];
    }
  }
  number(column);
}

function countCrossings(columns) {
  let crossings = 0;
  for (const column of columns) {
    const ends = [];
    for (const cell of column) {
      for (const { row } of cell.after)
        for (let lower = row + 1; lower < ends.length; lower++) crossings += ends[lower] ?? 0;
      for (const { row } of cell.after) ends[row] = (ends[row] ?? 0) + 1;
    }
  }
  return crossings;
}

/** Moves each cell level with its neighbours, as far as its column allows. Returns the part's bottom. */
function placeRows(columns, top, gap) {
  for (const column of columns) pack(column, () => 0, gap);
  for (let round = 0; round < SETTLING_ROUNDS; round++) {
    // The mean spreads cells evenly, and the median at the end makes edges straight.
    const centre = round < SETTLING_ROUNDS - 4 ? mean : median;
    const wish = (cell) => {
      const isLast = round === SETTLING_ROUNDS - 1;
      const neighbours = isLast && cell.after.length ? cell.after : [...cell.before, ...cell.after];
      return neighbours.length ? centre(neighbours.map(({ y }) => y)) : cell.y;
    };
    for (const column of round % 2 ? columns.toReversed() : columns) pack(column, wish, gap);
  }
  const shift = top - Math.min(...columns.map(([first]) => first.y - first.height / 2));
  for (const cell of columns.flat()) cell.y = Math.round(cell.y + shift);
  return Math.max(...columns.map((column) => column.at(-1).y + column.at(-1).height / 2));
}

/** The heights nearest to the wishes that keep the order and the gaps: cells that would collide move as one block. */
function pack(column, wish, gap) {
  const [blocks, offsets] = [[], []];
  column.forEach((cell, row) => {
    const above = column[row - 1];
    offsets.push(
      above ? offsets[row - 1] + (above.height + cell.height) / 2 + (above.width || cell.width ? gap : LANE_HEIGHT) : 0,
    );
    const block = { sum: wish(cell) - offsets[row], size: 1 };
    while (blocks.length && blocks.at(-1).sum / blocks.at(-1).size > block.sum / block.size) {
      const { sum, size } = blocks.pop();
      [block.sum, block.size] = [block.sum + sum, block.size + size];
    }
    blocks.push(block);
  });
  const bases = blocks.flatMap(({ sum, size }) => Array(size).fill(sum / size));
  column.forEach((cell, row) => (cell.y = bases[row] + offsets[row]));
}

function mean(values) {
  return values.reduce((sum, value) => sum + value, 0) / values.length;
}

function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}
