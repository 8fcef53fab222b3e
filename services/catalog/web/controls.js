// Starting, stopping, refreshing and deleting a pipeline.

import { access, needs } from "./access.js";
import { call } from "./api.js";
import { ask } from "./dialog.js";
import { fill, h } from "./dom.js";
import { pipelines, tableStats } from "./feeds.js";
import { icon } from "./icons.js";
import { iconButton } from "./parts.js";
import { problemBox, warningBox } from "./problem.js";
import { address } from "./routes.js";
import { askSchedule } from "./schedule.js";
import { pairList, PARAMETER_WORDS } from "./settings.js";

export class Controls {
  /** Where a call that had no dialog says why it failed, and where an update's warnings go. */
  outcome = h("div.outcome");
  #pipeline;

  /** `pipeline` is from `pipelineFeeds`. */
  constructor(pipeline) {
    this.#pipeline = pipeline;
  }

  get #isRunning() {
    return this.#pipeline.update.value?.state === "STATE_RUNNING";
  }

  /** The attributes of a button that starts an update. */
  get #whenIdle() {
    return this.#isRunning ? { disabled: true, title: "An update is running." } : needs("writer");
  }

  pipelineButtons() {
    if (!access.runsPipelines) return null;
    const pipeline = this.#pipeline.name;
    const start = (trigger) => () => this.#attempt(() => this.#start({ trigger }));
    const stop = () => this.#attempt(() => call("StopUpdate", { pipeline }));
    return [
      this.#isRunning
        ? h("button.button", { onclick: stop, ...needs("writer") }, icon("stop"), "Stop")
        : h(
            "button.button.primary",
            { onclick: start("TRIGGER_AVAILABLE_NOW"), ...needs("writer") },
            icon("play"),
            "Start",
          ),
      h(
        "button.button",
        { onclick: start("TRIGGER_CONTINUOUS"), ...this.#whenIdle },
        icon("stream"),
        "Run continuously",
      ),
      h(
        "button.button",
        { onclick: () => this.#askFullRefresh(null), ...this.#whenIdle },
        icon("refresh"),
        "Full refresh",
      ),
      iconButton("sliders", "Start with parameters", () => this.#askParameters(), {
        ...this.#whenIdle,
        ...needs("admin"),
      }),
      iconButton("clock", "Schedule", () => askSchedule(pipeline), needs("admin")),
      iconButton("trash", "Delete the pipeline", () => this.#askDelete(), needs("admin")),
    ];
  }

  tableButtons(table) {
    if (!access.runsPipelines) return null;
    const refresh = () => this.#attempt(() => this.#start({ refresh: [table] }));
    return [
      h("button.button", { onclick: refresh, ...this.#whenIdle }, "Refresh"),
      h("button.button", { onclick: () => this.#askFullRefresh(table), ...this.#whenIdle }, "Full refresh"),
    ];
  }

  async #start(request) {
    const { warnings } = await call("StartUpdate", { pipeline: this.#pipeline.name, ...request });
    this.#report(warnings.map(warningBox));
    this.#pipeline.update.nudge();
    pipelines.nudge();
    tableStats.nudge();
  }

  async #attempt(action) {
    fill(this.outcome);
    try {
      await action();
    } catch (problem) {
      this.#report([problemBox(problem)]);
    }
  }

  #report(boxes) {
    const dismiss = iconButton("close", "Dismiss", () => fill(this.outcome));
    fill(this.outcome, boxes.length > 0 && [h("div.stack.news", boxes), dismiss]);
  }

  #askParameters() {
    const deployed = this.#pipeline.deployed.value.definition.configuration;
    let entries = Object.entries(deployed);
    const continuous = h("input", { type: "checkbox" });
    const content = [
      h("p", "These values are for this update alone. The deployed definition stays as it is."),
      pairList(entries.length ? entries : [["", ""]], PARAMETER_WORDS, (edited) => (entries = edited)),
      h("label.check", continuous, "Run continuously"),
    ];
    const act = () =>
      this.#start({
        trigger: continuous.checked ? "TRIGGER_CONTINUOUS" : "TRIGGER_AVAILABLE_NOW",
        configuration: Object.fromEntries(entries.filter(([key, value]) => deployed[key] !== value)),
      });
    ask({ title: "Start with parameters", content, verb: "Start", act });
  }

  /** Of one table and all that depends on it, or of all with null. */
  #askFullRefresh(table) {
    const loss = h("input", { type: "checkbox", ...needs("admin") });
    const what = table ? [h("b", table), " and all that depends on it are"] : "Every table that allows it is";
    const content = [
      h("p", what, " rebuilt from the start of the sources. Readers see the old rows until the new ones are ready."),
      h("label.check", loss, "Go ahead even if a source no longer holds all that was read from it"),
    ];
    const scope = table ? { fullRefresh: [table] } : { fullRefreshAll: true };
    const act = () => this.#start({ ...scope, allowDataLoss: loss.checked });
    ask({ title: "Full refresh", content, verb: "Rebuild", isDangerous: true, act });
  }

  #askDelete() {
    const pipeline = this.#pipeline.name;
    const content = h("p", h("b", pipeline), " is stopped, and its definition is forgotten. Its tables stay.");
    const act = async () => {
      const { warnings } = await call("DeletePipeline", { pipeline });
      const left = warnings.map((warning) => h("p", warning));
      if (left.length > 0) await ask({ title: "Left in the database", content: left, verb: "Done" });
      pipelines.nudge();
      location.hash = address("pipelines");
    };
    ask({ title: "Delete the pipeline", content, verb: "Delete", isDangerous: true, act });
  }
}
