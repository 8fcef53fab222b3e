// Line icons on a grid of 16.

import { svg } from "./dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 1 0 0-12.5";

const PATHS = {
  pipeline: "M1.5 6h4v4h-4zM10.5 2h4v4h-4zM10.5 10h4v4h-4zM5.5 8H8M10.5 4H8v8h2.5",
  table: "M2 3h12v10H2zM2 6.5h12M6.5 6.5V13",
  stream: "M2 4.5c2-2 4 2 6 0s4 2 6 0M2 8c2-2 4 2 6 0s4 2 6 0M2 11.5c2-2 4 2 6 0s4 2 6 0",
  view: "M8 2l6 3-6 3-6-3zM2 8l6 3 6-3M2 11l6 3 6-3",
  database: "M3 4c0-2.7 10-2.7 10 0s-10 2.7-10 0v8c0 2.7 10 2.7 10 0V4M3 8c0 2.7 10 2.7 10 0",
  folder: "M2 3.5h4L7.5 5H14v7.5H2z",
  events: "M1.5 8h3l2-5 3 10 2-5h3",
  console: "M3 4.5L6.5 8 3 11.5M8.5 12H13",
  play: "M4.5 3l8 5-8 5z",
  stop: "M4 4h8v8H4z",
  refresh: "M13.3 9A5.4 5.4 0 1 1 12.5 5M13 2v3.3H9.7",
  clock: `${RING}M8 4.75V8l2.25 1.5`,
  sliders: "M2 4.5h7M12 4.5h2M2 11.5h2M7 11.5h7M9 3h3v3H9zM4 10h3v3H4z",
  repair: "M10.5 2.1a3.5 3.5 0 0 0-3.2 4.8L2.2 12 4 13.8l5.1-5.1a3.5 3.5 0 0 0 4.7-4L11.7 6.8 9.2 4.3l2.1-2.1z",
  download: "M8 2.5v8M4.5 7.5L8 11l3.5-3.5M3 13.5h10",
  open: "M6 4l4 4-4 4",
  plus: "M8 3v10M3 8h10",
  minus: "M3 8h10",
  fit: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  close: "M4 4l8 8M12 4l-8 8",
  trash: "M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.5 9h7l.5-9",
  theme: `${RING}M8 1.75v12.5M8 5l3.5-2M8 8.5l5.5-3M8 12l6-3.5`,
  leave: "M6.5 2.5h-4v11h4M6.5 8H14M11 5l3 3-3 3",
  warning: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1",
  done: `${RING}M5.25 8.25L7.25 10l3.5-4`,
  running: "M8 1.75A6.25 6.25 0 1 1 1.75 8",
  queued: `${RING}M5.25 8h.1M8 8h.1M10.75 8h.1`,
  waiting: `${RING}M8 4.75V8l2.25 1.5`,
  failed: `${RING}M5.75 5.75l4.5 4.5M10.25 5.75l-4.5 4.5`,
  skipped: `${RING}M3.75 12.25l8.5-8.5`,
  stopped: `${RING}M6.25 6.25h3.5v3.5h-3.5z`,
  idle: RING,
};

export function icon(name) {
  return svg(`svg.icon.icon-${name}`, { viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
}
