// The frame around every view: the side bar, and the notice of a lost connection.

import { access } from "./access.js";
import { connection } from "./api.js";
import { fill, h } from "./dom.js";
import { pipelines } from "./feeds.js";
import { sentence } from "./format.js";
import { icon } from "./icons.js";
import { iconButton } from "./parts.js";
import { address, currentParts } from "./routes.js";
import { stateIcon } from "./states.js";
import { switchTheme } from "./theme.js";
import { token } from "./token.js";

const SECTIONS = [
  ["pipelines", "Pipelines", "pipeline"],
  ["tables", "Tables", "table"],
  ["events", "Events", "events"],
  ["sql", "SQL console", "console"],
];

export function shell(signal) {
  const main = h("main", { tabindex: -1 });
  const links = h("nav", { "aria-label": "Main" });
  const offline = h("p.offline", { role: "status", hidden: true }, "The server does not answer. Trying again…");
  connection.addEventListener("unreachable", () => (offline.hidden = false), { signal });
  connection.addEventListener("reachable", () => (offline.hidden = true), { signal });
  pipelines.watch(signal, () => fill(links, navigation()));

  const side = h(
    "aside.side",
    h("div.brand", h("img", { src: "logo.svg", alt: "", width: 26, height: 26 }), "Alluvium"),
    links,
    h(
      "footer",
      h("span.role", token() ? sentence(access.role) : "Open access"),
      iconButton("theme", "Switch between light and dark", switchTheme),
      token() && iconButton("leave", "Sign out", signOut),
    ),
  );
  const skip = h("button.button.skip", { onclick: () => main.focus() }, "Skip to content");
  const show = (view, { takeFocus }) => {
    main.replaceChildren(view);
    main.scrollTop = 0;
    fill(links, navigation());
    if (takeFocus) (view.querySelector("[data-first-focus]") ?? main).focus();
  };
  return { element: h("div.shell", skip, side, main, offline), show };
}

function navigation() {
  const [section, name] = currentParts();
  const open = section === "pipelines" && name;
  const link = (href, isCurrent, ...content) => h("a", { href, "aria-current": isCurrent && "page" }, content);
  const pipelineLink = (pipeline) =>
    link(
      address("pipelines", pipeline.name),
      pipeline.name === open,
      stateIcon(pipeline.state),
      h("span.clip", { title: pipeline.name }, pipeline.name),
    );
  return [
    SECTIONS.map(([id, label, symbol]) =>
      link(address(id), id === (section || "pipelines") && !open, icon(symbol), label),
    ),
    pipelines.value?.length > 0 && h("div.deployed", h("p.label", "Deployed"), pipelines.value.map(pipelineLink)),
  ];
}

/** Reloads, so that nothing which the token fetched stays in memory. */
function signOut() {
  sessionStorage.clear();
  location.reload();
}
