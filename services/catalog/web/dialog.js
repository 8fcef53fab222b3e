// A modal form that does one thing, and stays open with the reason if that fails.

import { fill, h } from "./dom.js";
import { problemBox } from "./problem.js";

/** Resolves, once it has closed, to whether `act` was carried out. */
export function ask({ title, content, verb, isDangerous = false, act = () => {} }) {
  const outcome = h("div");
  const submit = h(`button.button.${isDangerous ? "danger" : "primary"}`, verb);
  const cancel = h("button.button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  let isBusy = false;
  const onsubmit = async (event) => {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    try {
      await act();
      dialog.close("done");
    } catch (problem) {
      fill(outcome, problemBox(problem));
    }
    isBusy = false;
  };
  const form = h("form", { onsubmit }, h("h2", title), content, outcome, h("div.actions", cancel, submit));
  const dialog = h("dialog", { "aria-label": title }, form);
  document.querySelector("main").append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "done");
    });
  });
}
