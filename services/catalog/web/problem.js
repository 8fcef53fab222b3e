// A failure in full: what went wrong, where, and what to do.

import { h } from "./dom.js";
import { icon } from "./icons.js";

export function problemBox({ message, help, location }, heading = null) {
  return h(
    "div.notice.is-failed",
    { role: "alert" },
    icon("failed"),
    h(
      "div",
      heading && h("p.notice-heading", heading),
      h("p.message", message),
      location?.line > 0 && excerpt(location),
      help && h("p.message.help", h("b", "Help: "), help),
    ),
  );
}

export function warningBox(text) {
  return h("div.notice.is-waiting", icon("warning"), h("p.message", text));
}

export function successBox(text) {
  return h("div.notice.is-done", icon("done"), h("p.message", text));
}

/** What follows from a `DeployResponse`, after `news`. */
export function deployedBoxes(news, { updateId, warnings }) {
  const next = updateId ? "The continuous update carries on with" : "The next update uses";
  return [successBox(`${news} ${next} this definition.`), warnings.map(warningBox)];
}

/** The line's text before, in and after the stretch, which is given in bytes of UTF-8. */
export function splitAtStretch({ text, start, length }) {
  const bytes = new TextEncoder().encode(text);
  const part = (from, to) => new TextDecoder().decode(bytes.subarray(from, to));
  return [part(0, start), part(start, start + length), part(start + length)];
}

function excerpt(location) {
  const [before, stretch, after] = splitAtStretch(location);
  const place = [location.file, location.line, location.column].filter(Boolean).join(":");
  return h("pre.excerpt", h("span.muted", `${place}\n`), before, h("mark", stretch), after);
}
