// Numbers, sizes and times for people. Each takes the text that the API sends, and gives a dash for null.

import { h } from "./dom.js";

const WHOLE = new Intl.NumberFormat("en");
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const orDash = (format) => (value) => (value == null || value === "" ? "–" : format(value));

export const count = orDash((value) => WHOLE.format(value));
export const short = orDash((value) =>
  Math.abs(value) < 100_000 ? WHOLE.format(Math.round(value)) : SHORT.format(value),
);

export function plural(value, noun, format = count) {
  return `${format(value)} ${noun}${Number(value) === 1 ? "" : "s"}`;
}

export const bytes = orDash((value) => {
  const power = Math.min(5, Math.floor(Math.log10(Math.max(1, Math.abs(value))) / 3));
  return `${Number((value / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB", "PB"][power]}`;
});

export const duration = orDash((millis) => {
  if (millis < 1000) return `${Math.round(millis)} ms`;
  if (millis < 60_000) return `${Number((millis / 1000).toFixed(1))} s`;
  const seconds = Math.round(millis / 1000);
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
});

/** Rounded down, so that only a perfect record shows as 100%. */
export function percent(part, whole) {
  return whole ? `${Math.floor((part * 1000) / whole) / 10}%` : "–";
}

/** Reads RFC 3339, or a timestamp as SQL prints it, which is in UTC. */
export function toDate(text) {
  return new Date(text.includes("T") ? text : `${text.replace(" ", "T")}Z`);
}

/** In the browser's time zone. */
export const localTime = orDash((text) => {
  const date = toDate(text);
  return new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19).replace("T", " ");
});

export const moment = orDash((text) => h("time", { title: toDate(text).toISOString() }, localTime(text)));

/** An element that says how long ago it was, and that `refreshAges` keeps true. */
export const ago = orDash((text) =>
  h("time.age", { datetime: toDate(text).toISOString(), title: localTime(text) }, age(text)),
);

export function refreshAges() {
  for (const element of document.querySelectorAll("time.age")) {
    const text = age(element.dateTime);
    if (element.textContent !== text) element.textContent = text;
  }
}

function age(text) {
  const seconds = (Date.now() - toDate(text)) / 1000;
  if (seconds < 10) return "just now";
  if (seconds < 60) return `${Math.floor(seconds / 10) * 10} s ago`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ago`;
  if (seconds < 2 * 86_400) return `${Math.floor(seconds / 3600)} h ago`;
  return `${Math.floor(seconds / 86_400)} days ago`;
}

export function sentence(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
