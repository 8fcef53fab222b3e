// The first view: the pipelines, and the services that run them.

import { access, needs } from "./access.js";
import { call } from "./api.js";
import { h } from "./dom.js";
import { pipelines } from "./feeds.js";
import { ago, count, duration, localTime, moment, plural, sentence } from "./format.js";
import { icon } from "./icons.js";
import { empty, grid, later, live, page, section } from "./parts.js";
import { address } from "./routes.js";
import { scheduleText } from "./schedule.js";
import { stateBadge, stateWord } from "./states.js";

export function overviewPage(signal) {
  const onclick = () => (location.hash = address("new"));
  const create = h("button.button.primary", { onclick, ...needs("admin") }, icon("plus"), "New pipeline");
  return page(
    "Pipelines",
    { subtitle: access.storage, actions: create },
    live(pipelines, signal, pipelineList),
    access.runsPipelines &&
      section(
        "Services",
        later(() => services(signal), signal),
      ),
  );
}

function problems({ failedTables = [], missingServices = [] }) {
  const [first, ...rest] = [
    ...failedTables.map((table) => `${table} failed`),
    ...missingServices.map((service) => `no ${service} service`),
  ];
  const text = rest.length ? `${first}, and ${rest.length} more` : first;
  return first ? h("span.badge.is-failed", icon("failed"), text) : "–";
}

/** One mark for each update that has ended, with the newest on the right. */
function lastRuns({ name, lastUpdates }) {
  if (lastUpdates.length === 0) return "–";
  const work = ({ durationMs, outputRows }) => `${plural(outputRows, "row")} in ${duration(durationMs)}`;
  const mark = (update) => {
    const word = stateWord(update.state);
    const title = `${sentence(word)}, ${localTime(update.started)}, ${work(update)}`;
    return h(`span.state.is-${word}`, { role: "img", "aria-label": title, title }, icon(word));
  };
  const [newest] = lastUpdates;
  return [
    h(
      "a.runs",
      { href: address("pipelines", name, "updates"), "aria-label": "Last runs" },
      lastUpdates.toReversed().map(mark),
    ),
    h("small.muted", ago(newest.started), ` · ${work(newest)}`),
  ];
}

function pipelineList(list) {
  if (list.length === 0)
    return empty("There are no pipelines yet.", h("p", "Write one here, or use ", h("code", "alluvium deploy"), "."));
  const columns = [
    ["Pipeline", ({ name }) => h("a.name", { href: address("pipelines", name) }, name)],
    ["Latest update", ({ state }) => stateBadge(state)],
    ["Problems", problems],
    ["Last runs", lastRuns, "nowrap"],
    ["Schedule", ({ schedule }) => (schedule ? h("code", scheduleText(schedule)) : "–")],
    ["Next run", ({ nextRun }) => moment(nextRun)],
  ];
  return grid("Pipelines", columns, list);
}

async function services(signal) {
  const { leader, workers } = await call("DescribeCluster", {}, signal);
  const columns = [
    ["Service", ({ service }) => service],
    ["Address", (worker) => h("code", worker.address)],
    ["Tasks", ({ tasks }) => count(tasks), "number"],
  ];
  return grid("Services", columns, [{ service: "catalog", address: leader }, ...workers]);
}
