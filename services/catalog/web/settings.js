// The form for all of a definition but its files. It edits the definition in place.

import { h } from "./dom.js";
import { icon } from "./icons.js";
import { field, iconButton } from "./parts.js";

export function settingsForm(definition, { isNew, isReadOnly, onChange }) {
  const text = (key, attributes = {}) => {
    const oninput = ({ target }) => {
      definition[key] = target.value.trim();
      onChange();
    };
    return h("input", { value: definition[key], spellcheck: "false", oninput, ...attributes });
  };
  const pairs = (key, words) => {
    const store = (entries) => {
      definition[key] = Object.fromEntries(entries);
      onChange();
    };
    return pairList(Object.entries(definition[key]), words, store);
  };
  return h(
    "fieldset.settings",
    { disabled: isReadOnly, "aria-label": "Settings" },
    isNew && field("Name", text("name", { "data-first-focus": true })),
    field("Base path", text("basePath"), "The folder or URL, as the server sees it, at which relative paths start."),
    h("div.pair", field("Default catalog", text("defaultCatalog")), field("Default schema", text("defaultSchema"))),
    pairs("configuration", PARAMETER_WORDS),
    pairs("mounts", { title: "Mounts", noun: "mount", left: "From", right: "To" }),
  );
}

export const PARAMETER_WORDS = { title: "Parameters", noun: "parameter", left: "Key", right: "Value" };

/** Edits `entries`, and calls `store` with those that have a key. */
export function pairList(entries, { title, noun, left, right }, store) {
  const save = () => store(entries.filter(([key]) => key));
  const row = (entry) => {
    const input = (side, label) => {
      const oninput = ({ target }) => {
        entry[side] = target.value;
        save();
      };
      return h("input.mono", {
        value: entry[side],
        placeholder: label,
        "aria-label": `${label} of a ${noun}`,
        oninput,
      });
    };
    const remove = () => {
      entries.splice(entries.indexOf(entry), 1);
      element.remove();
      add.focus();
      save();
    };
    const element = h("div.pair", input(0, left), input(1, right), iconButton("close", `Remove the ${noun}`, remove));
    return element;
  };
  const onclick = () => {
    entries.push(["", ""]);
    add.before(row(entries.at(-1)));
    add.previousElementSibling.querySelector("input").focus();
  };
  const add = h("button.button.quiet", { type: "button", onclick }, icon("plus"), `Add a ${noun}`);
  return h("div.field", h("span", title), entries.map(row), add);
}
