// A pipeline's deployments, and going back to one.

import { access, needs } from "./access.js";
import { call } from "./api.js";
import { ask } from "./dialog.js";
import { fill, h } from "./dom.js";
import { Feed } from "./feed.js";
import { moment, sentence } from "./format.js";
import { grid, live } from "./parts.js";
import { deployedBoxes } from "./problem.js";

export function deploymentsTab(pipeline, signal) {
  const read = async (publish, signal) =>
    publish((await call("ListDeployments", { pipeline: pipeline.name }, signal)).deployments);
  const deployments = new Feed(read, { least: 200, usual: 60_000 });
  pipeline.deployed.watch(signal, () => deployments.nudge());
  const outcome = h("div.stack.news", { "aria-live": "polite" });

  const askRollBack = (number) => {
    const content = [
      h("p", "The definition of deployment ", h("b", String(number)), " is deployed again."),
      h("p", "The tables keep their rows, also those that a later definition wrote."),
    ];
    const act = async () => {
      const { deployed } = await call("RollBack", { pipeline: pipeline.name, number });
      fill(outcome, deployedBoxes(`Rolled back to deployment ${number}.`, deployed));
      pipeline.deployed.nudge();
    };
    ask({ title: "Roll back", content, verb: "Roll back", isDangerous: true, act });
  };
  const choice = ({ number }) => {
    if (number === deployments.value[0].number) return h("span.badge.is-done", "In force");
    const attributes = {
      "aria-label": `Roll back to ${number}`,
      onclick: () => askRollBack(number),
      ...needs("admin"),
    };
    return access.runsPipelines && h("button.button.small", attributes, "Roll back");
  };
  const columns = [
    ["Number", ({ number }) => String(number)],
    ["State", choice, "nowrap"],
    ["Deployed", ({ timestamp }) => moment(timestamp), "nowrap"],
    ["Change", ({ summary }) => h("p.message", sentence(summary)), "wide"],
  ];
  return [outcome, live(deployments, signal, (list) => grid("Deployments", columns, list))];
}
