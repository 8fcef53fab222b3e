// A table's versions, and how it has grown over them.

import { barChart, stepChart } from "./chart.js";
import { h } from "./dom.js";
import { bytes, count, moment, short } from "./format.js";
import { grid, section } from "./parts.js";
import { records, tableName } from "./sql.js";

const SHOWN = 200;

const COLUMNS = [
  ["Version", ({ version }) => version, "number"],
  ["Time", ({ timestamp }) => moment(timestamp), "nowrap"],
  ["Operation", ({ operation }) => operation, "nowrap"],
  ["Flow", ({ flow }) => flow ?? "–", "wide"],
  ["Rows added", ({ added }) => count(added), "number"],
  ["Rows removed", ({ removed }) => count(removed), "number"],
  ["Written", ({ written }) => bytes(written), "number"],
];

export async function historyTab({ name, stats }, signal) {
  const commits = (await records(`DESCRIBE HISTORY ${tableName(name)} LIMIT ${SHOWN}`, signal)).map(withMetrics);
  const point = (commit, value) => ({ time: commit.timestamp, value, note: `version ${commit.version}` });
  const sizes = rowCounts(commits, stats).map(([commit, rows]) => point(commit, rows));
  const writes = commits.toReversed().map((commit) => point(commit, commit.written ?? 0));
  return [
    h(
      "div.halves",
      sizes.length > 0 && stepChart("Rows at each version", sizes, short),
      commits.some(({ written }) => written !== null) && barChart("Bytes written by each version", writes, bytes),
    ),
    section(commits.length === SHOWN ? `The latest ${SHOWN} versions` : "Versions", grid("Versions", COLUMNS, commits)),
  ];
}

function withMetrics(commit) {
  const metric = (name) => {
    const found = commit.operationMetrics?.match(new RegExp(`\\b${name} -> (\\d+)`));
    return found ? Number(found[1]) : null;
  };
  return {
    ...commit,
    added: metric("numOutputRows"),
    removed: metric("numDeletedRows"),
    written: metric("numOutputBytes"),
  };
}

/**
 * Each commit with the rows that it left, oldest first, worked out from the version that `stats` counted. It goes back
 * no further than another engine's commit, whose metrics mean other things.
 */
function rowCounts(commits, stats) {
  const isOurs = ({ engineInfo }) => engineInfo?.startsWith("Alluvium/");
  const anchor = commits.findIndex(({ version }) => version === stats.version);
  if (anchor < 0 || stats.rows === null || !commits.slice(0, anchor).every(isOurs)) return [];
  let rows = commits.slice(0, anchor).reduce((sum, { added, removed }) => sum + added - removed, Number(stats.rows));
  const counts = [];
  for (const commit of commits) {
    counts.unshift([commit, rows]);
    if (!isOurs(commit)) break;
    rows -= commit.added - commit.removed;
  }
  return counts;
}
