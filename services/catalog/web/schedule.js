// Setting and showing when a pipeline is updated.

import { call } from "./api.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { pipelines } from "./feeds.js";
import { field } from "./parts.js";

export function scheduleText({ cron, timeZone }) {
  return `${cron} (${timeZone || "UTC"})`;
}

export function askSchedule(pipeline) {
  const current = pipelines.value?.find(({ name }) => name === pipeline)?.schedule;
  const cron = h("input.mono", { value: current?.cron, placeholder: "0 6 * * *" });
  const zone = h("input", { value: current?.timeZone, placeholder: "UTC" });
  const act = async () => {
    const schedule = cron.value.trim() ? { cron: cron.value.trim(), timeZone: zone.value.trim() } : undefined;
    await call("SetSchedule", { pipeline, schedule });
    pipelines.nudge();
  };
  const content = [
    field("Cron expression", cron, "Minute, hour, day, month and day of the week. Leave it empty for no schedule."),
    field("Time zone", zone, "A name such as Europe/Paris."),
  ];
  return ask({ title: "Schedule", content, verb: "Save", act });
}
