// Starts the page, and shows the view that the address names.

import { loadAccess } from "./access.js";
import { call, connection } from "./api.js";
import { consolePage } from "./console.js";
import { h } from "./dom.js";
import { newPipelinePage } from "./editor.js";
import { eventsPage } from "./events.js";
import { refreshAges } from "./format.js";
import { overviewPage } from "./overview.js";
import { empty, page } from "./parts.js";
import { pipelinePage } from "./pipeline.js";
import { problemBox } from "./problem.js";
import { address, currentParts } from "./routes.js";
import { shell } from "./shell.js";
import { signInForm } from "./sign-in.js";
import { tablePage } from "./table.js";
import { tablesPage } from "./tables.js";
import { applyTheme } from "./theme.js";
import { takeTokenFromAddress } from "./token.js";

/** Ends when the user signs out or the token stops being good. */
let session = new AbortController();
let showAddress = () => {};

/** A view is `{title, element}`, with `showTab(name)` if it has tabs. It stops all its work when `signal` says so. */
function openView(section, name, signal) {
  if (section === "pipelines" && name) return pipelinePage(name, signal);
  if (section === "pipelines" || section === "") return overviewPage(signal);
  if (section === "new") return newPipelinePage(signal);
  if (section === "tables") return name ? tablePage(name, signal) : tablesPage(signal);
  if (section === "events") return eventsPage(signal);
  if (section === "sql") return consolePage(signal);
  const home = h("a", { href: address("pipelines") }, "See the pipelines");
  return page("Not found", {}, empty("There is nothing at this address.", home));
}

function router(frame, sessionSignal) {
  let shown = null;
  return () => {
    const [section, name = "", tab = ""] = currentParts();
    if (shown?.section !== section || shown.name !== name) {
      const [isFirst, life] = [!shown, new AbortController()];
      shown?.life.abort();
      shown = { section, name, life, view: openView(section, name, AbortSignal.any([life.signal, sessionSignal])) };
      document.title = `${shown.view.title} · Alluvium`;
      frame.show(shown.view.element, { takeFocus: !isFirst });
    }
    shown.view.showTab?.(tab);
  };
}

function replaceSession(element) {
  session.abort();
  [session, showAddress] = [new AbortController(), () => {}];
  document.body.replaceChildren(element);
}

async function start() {
  replaceSession("");
  const { signal } = session;
  try {
    await loadAccess();
    if (!location.hash) await goToOnlyPipeline();
  } catch (problem) {
    const retry = h("button.button", { onclick: start }, "Try again");
    if (!signal.aborted) replaceSession(h("main.gate", h("div.card", problemBox(problem), retry)));
    return;
  }
  if (signal.aborted) return;
  const frame = shell(signal);
  document.body.replaceChildren(frame.element);
  showAddress = router(frame, signal);
  showAddress();
}

async function goToOnlyPipeline() {
  const { pipelines } = await call("ListPipelines");
  if (pipelines.length === 1) history.replaceState(null, "", address("pipelines", pipelines[0].name));
}

connection.addEventListener("unauthenticated", () => {
  if (document.querySelector(".sign-in")) return;
  replaceSession(signInForm(start));
  document.querySelector(".sign-in input").focus();
});
addEventListener("hashchange", () => (takeTokenFromAddress() ? start() : showAddress()));
setInterval(() => document.hidden || refreshAges(), 2000);
applyTheme();
takeTokenFromAddress();
start();
