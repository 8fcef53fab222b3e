// Lays out an acyclic graph from left to right: columns, then an order with few crossings, then heights.

const SWEEPS = 10;
const MOST_STARTS = 8;
/** The cells that may be ordered over all starts, so that a huge graph gets only one. */
const EFFORT = 3000;
const SETTLING_ROUNDS = 24;
const MOST_STRAIGHTENING = 30;
const LANE_HEIGHT = 4;

/**
 * `nodes` are `{id, inputs, width, height, fills}`, sources before their dependants; one that `fills` becomes as wide as
 * its column. Gives a box for each id, and for each edge the level stretches `{left, right, y}`
 * that it passes through, from its source's box to its target's.
 */
export function layOut(nodes, { columnGap, rowGap }) {
  const cells = new Map(
    nodes.map(({ id, width, height, fills }) => [id, { width, height, fills, before: [], after: [] }]),
  );
  assignColumns(nodes, cells);
  const paths = nodes.flatMap(({ id, inputs }) =>
    inputs.map((from) => ({ from, to: id, cells: connect(cells.get(from), cells.get(id)) })),
  );

  const parts = connectedParts(cells.values()).map(orderColumns);
  const widths = [];
  for (const cell of parts.flat(2)) widths[cell.column] = Math.max(widths[cell.column] ?? 0, cell.width);
  for (const cell of cells.values()) if (cell.fills) cell.width = widths[cell.column];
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

function connectedParts(cells) {
  const [parts, seen] = [[], new Set()];
  for (const first of cells) {
    if (seen.has(first)) continue;
    parts.push(nearestFirst(first));
    for (const cell of parts.at(-1)) seen.add(cell);
  }
  return parts;
}

/** All that is connected to a cell, breadth first. */
function nearestFirst(first) {
  const found = new Set([first]);
  for (const cell of found) for (const next of [...cell.before, ...cell.after]) found.add(next);
  return [...found];
}

/**
 * The order with the fewest crossings among those that a few starts lead to. Each start is a walk from a far end of
 * the part, which unrolls a long one instead of folding it.
 */
function orderColumns(part) {
  let best = { crossings: Infinity };
  let walk = part;
  for (let start = 0; start < Math.min(MOST_STARTS, EFFORT / part.length); start++) {
    const columns = Object.values(Object.groupBy(walk, ({ column }) => column));
    columns.forEach(number);
    for (let round = 0; round <= SWEEPS; round++) {
      const crossings = countCrossings(columns);
      if (crossings === 0) return columns;
      if (crossings < best.crossings) best = { crossings, columns: columns.map((column) => [...column]) };
      sweep(columns, (start + round) % 2 ? "after" : "before");
    }
    walk = nearestFirst(walk.at(-1 - (start >> 1)));
  }
  return best.columns;
}

/** Sorts each column by where its neighbours on one side are, and then mends what a swap can. */
function sweep(columns, side) {
  for (const column of side === "after" ? columns.toReversed() : columns) {
    sortByNeighbours(column, side);
    number(column);
  }
  columns.forEach(swapNeighbours);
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
  for (const cell of columns.flat()) cell.y = Math.round(cell.y);
  columns.forEach(straighten);
  const shift = top - Math.min(...columns.map(([first]) => first.y - first.height / 2));
  for (const cell of columns.flat()) cell.y += shift;
  return Math.max(...columns.map((column) => column.at(-1).y + column.at(-1).height / 2));
}

/** Moves a whole column a little, if more of the edges into it are then level. */
function straighten(column) {
  const slopes = column.flatMap((cell) => cell.before.map(({ y }) => y - cell.y));
  const groups = Object.values(
    Object.groupBy(
      slopes.filter((slope) => Math.abs(slope) <= MOST_STRAIGHTENING),
      String,
    ),
  );
  const [best] = groups.sort((a, b) => b.length - a.length || Math.abs(a[0]) - Math.abs(b[0]));
  if (best?.length > 1) for (const cell of column) cell.y += best[0];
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
