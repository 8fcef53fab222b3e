// A text area for code, with line numbers, colours, and a mistake shown where it is.
//
// The real text area is transparent, and lies over a painted copy that wraps in the same places.

import { h } from "./dom.js";
import { paint, tokenLines } from "./highlight.js";
import { splitAtStretch } from "./problem.js";

export class CodeArea {
  #copy = h("div.code-copy", { "aria-hidden": "true" });
  /** What each line of the copy was painted from. */
  #painted = [];
  #callout = null;
  #language = "sql";

  /** `onSubmit` is for Ctrl-Enter. Tab is left to move the focus. */
  constructor({ label, placeholder, onChange, onSubmit }) {
    const oninput = () => {
      this.#paint();
      onChange(this.input.value);
    };
    const onkeydown = (event) => {
      if (event.key === "Escape") this.#callout?.remove();
      if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      onSubmit();
    };
    const plain = { spellcheck: "false", autocapitalize: "off", autocomplete: "off" };
    this.input = h("textarea", {
      "aria-label": label,
      placeholder,
      ...plain,
      oninput,
      onkeydown,
    });
    this.element = h("div.code-area", h("div.code-sheet", this.#copy, this.input));
  }

  setText(text, language = "sql") {
    [this.input.value, this.#language] = [text, language];
    this.#paint();
  }

  /** Types at the caret, with a space before it if it would touch a word. */
  insert(text) {
    const gap = /[\w`'"*]/.test(this.input.value.charAt(this.input.selectionStart - 1)) ? " " : "";
    this.input.focus();
    // No other way keeps the edit in the browser's list for undoing.
    document.execCommand("insertText", false, gap + text);
  }

  clearProblem() {
    this.#paint();
  }

  /** Marks a problem's place, until the next edit, and puts the caret there. */
  showProblem({ message, help, location }) {
    this.#paint();
    const lines = this.input.value.split("\n");
    const index = Math.min(location.line, lines.length) - 1;
    const start = [...lines[index]].slice(0, location.column - 1).join("").length;
    const end = start + splitAtStretch(location)[1].length;
    const pieces = tokenLines(this.input.value, this.#language)[index];
    const line = this.#copy.children[index];
    this.#callout = h("div.callout", h("p.message", message), help && h("p.message.muted", help));
    line.replaceChildren(
      ...paint(cut(pieces, 0, start)),
      h("mark", paint(cut(pieces, start, end))),
      ...paint(cut(pieces, end)),
      this.#callout,
    );
    line.classList.add("wrong");
    const room = line.clientWidth - this.#callout.offsetWidth - 1;
    this.#callout.style.left = `${Math.max(0, Math.min(room, line.querySelector("mark").offsetLeft))}px`;
    this.#painted[index] = null;

    const offset = lines.slice(0, index).reduce((sum, text) => sum + text.length + 1, start);
    this.input.focus({ preventScroll: true });
    this.input.setSelectionRange(offset, offset);
    this.element.scrollTop = line.offsetTop - this.element.clientHeight / 3;
  }

  /** Replaces only the run of lines that has changed. */
  #paint() {
    const lines = tokenLines(this.input.value, this.#language);
    const [old, keys] = [this.#painted, lines.map((pieces) => JSON.stringify(pieces))];
    const most = Math.min(old.length, keys.length);
    let [head, tail] = [0, 0];
    while (head < most && old[head] === keys[head]) head++;
    while (head + tail < most && old.at(-1 - tail) === keys.at(-1 - tail)) tail++;
    const elements = [...this.#copy.children];
    for (const element of elements.slice(head, old.length - tail)) element.remove();
    const fresh = document.createDocumentFragment();
    for (const pieces of lines.slice(head, keys.length - tail)) fresh.append(h("div.line", paint(pieces)));
    this.#copy.insertBefore(fresh, elements[old.length - tail] ?? null);
    this.#painted = keys;
  }
}

/** The part of a line's pieces between two offsets. */
function cut(pieces, from, to = Infinity) {
  let offset = 0;
  return pieces.map(([style, text]) => {
    const part = text.slice(Math.max(0, from - offset), Math.max(0, to - offset));
    offset += text.length;
    return [part && style, part];
  });
}
