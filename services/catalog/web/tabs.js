// Tabs that are links, so that each has an address.

import { h } from "./dom.js";
import { address } from "./routes.js";

/** `tabs` are `[id, label, render(signal)]`. The first is the default, and its id is "". */
export function tabbed(base, tabs, signal) {
  const links = tabs.map(([id, label]) => h("a", { href: id ? address(...base, id) : address(...base) }, label));
  const body = h("div.body");
  let [life, current] = [null, ""];
  const show = (wanted = current) => {
    const index = Math.max(
      0,
      tabs.findIndex(([id]) => id === wanted),
    );
    life?.abort();
    [life, current] = [new AbortController(), wanted];
    links.forEach((link, at) => link.setAttribute("aria-current", at === index ? "page" : "false"));
    body.replaceChildren(h("div.stack", [tabs[index][2](AbortSignal.any([life.signal, signal]))]));
  };
  return { bar: h("nav.tabs", { "aria-label": "Tabs" }, links), body, show };
}
