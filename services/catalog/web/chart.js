// Small charts of one series over time. Points are `{time, value, note, tone}`, oldest first.

import { h, svg } from "./dom.js";
import { localTime } from "./format.js";

/** One bar for each point. A point's `tone` is "warn" or "bad" to set it apart. */
export function barChart(title, points, format) {
  const top = ceiling(points);
  const bar = (point) =>
    h(point.tone ? `div.bar.${point.tone}` : "div.bar", { style: { height: `${(100 * point.value) / top}%` } });
  return frame(
    title,
    points,
    format,
    top,
    points.map((point) => slot(point, format, bar(point))),
  );
}

/** A level that holds from each point to the next. */
export function stepChart(title, points, format) {
  const top = ceiling(points);
  const line = `M${points.map(({ value }, at) => `${at} ${1 - value / top}h1`).join("L")}`;
  const area = svg(
    "svg",
    { viewBox: `0 0 ${points.length} 1`, preserveAspectRatio: "none" },
    svg("path.area", { d: `${line}V1H0z` }),
    svg("path.level", { d: line }),
  );
  return frame(title, points, format, top, [area, points.map((point) => slot(point, format))]);
}

function slot({ time, value, note }, format, mark = null) {
  return h("div.slot", { title: `${format(value)}\n${note}\n${localTime(time)}` }, mark);
}

function frame(title, points, format, top, marks) {
  const [first, last] = [points[0], points.at(-1)];
  const description = `${title}: from ${format(first.value)} to ${format(last.value)}`;
  return h(
    "figure.chart",
    h("figcaption", title),
    h(
      "div.scale",
      { "aria-hidden": "true" },
      [top, top / 2, 0].map((value) => h("span", format(value))),
    ),
    h("div.plot", { role: "img", "aria-label": description }, marks),
    h("div.span", h("span", localTime(first.time)), points.length > 1 && h("span", localTime(last.time))),
  );
}

/** A round number, with a whole half, that no value exceeds. */
function ceiling(points) {
  const most = Math.max(2, ...points.map(({ value }) => value));
  const unit = 10 ** Math.floor(Math.log10(most));
  return [1, 1.2, 1.6, 2, 3, 4, 6, 8, 10]
    .map((step) => Math.round(step * unit))
    .find((top) => top >= most && top % 2 === 0);
}
