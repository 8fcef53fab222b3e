// Building elements. A string always becomes a text node: no file of this page parses HTML.

const FOCUSABLE = "a[href], button, input, select, textarea, summary, [tabindex]";

/** `h("a.button", {href, onclick}, "text")`. The attributes are optional, and null or false is left out anywhere. */
export function h(selector, ...rest) {
  return build((tag) => document.createElement(tag), selector, rest);
}

/** As `h`, for SVG. */
export function svg(selector, ...rest) {
  return build((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag), selector, rest);
}

function build(create, selector, rest) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) element.classList.add(...classes);
  for (const child of present(rest)) element.append(child);
  return element;
}

function present(children) {
  return children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
}

/** Replaces an element's content unless it would look the same, and keeps the keyboard's place in it. */
export function fill(element, ...children) {
  const fresh = h("div", children);
  const [before, after] = [element.childNodes, fresh.childNodes];
  if (before.length === after.length && [...after].every((node, index) => node.isEqualNode(before[index]))) return;
  const focused = [...element.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
  element.replaceChildren(...after);
  element.querySelectorAll(FOCUSABLE)[focused]?.focus({ preventScroll: true });
}
