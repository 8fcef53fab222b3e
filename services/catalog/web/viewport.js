// A window on a large drawing: drag or scroll to pan, pinch or Ctrl-scroll to zoom, with a map when it does not fit.

import { h, svg } from "./dom.js";

const MARGIN = 28;
const [LEAST_SCALE, MOST_SCALE] = [0.05, 2];
/** The least scale at which text is easy to read. */
const READABLE = 0.8;
/** A press that moves less than this is a click. */
const SLOP = 4;

const clamp = (value, least, most) => Math.min(most, Math.max(least, value));

export class Viewport {
  canvas = h("div.canvas");
  #frame = svg("rect.frame");
  #outlines = svg("g");
  #map = svg("svg.minimap", { "aria-hidden": "true" }, this.#outlines, this.#frame);
  element = h("div.viewport", this.canvas, this.#map);
  #size = { width: 1, height: 1 };
  #view = { x: 0, y: 0, scale: 1 };
  #isMovedByUser = false;
  #kept = null;

  constructor(signal) {
    const observer = new ResizeObserver(() => this.#settle());
    observer.observe(this.element);
    signal.addEventListener("abort", () => observer.disconnect());
    this.element.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
    this.element.addEventListener("pointerdown", (event) => this.#onPress(event));
  }

  /** Takes a new drawing. Returns the shape that stands for each of its boxes on the map. */
  reset({ width, height, boxes }) {
    this.#size = { width: Math.max(1, width), height: Math.max(1, height) };
    [this.#isMovedByUser, this.#kept] = [false, null];
    const shapes = new Map([...boxes].map(([id, box]) => [id, svg("rect", box)]));
    this.#outlines.replaceChildren(...shapes.values());
    this.#map.setAttribute("viewBox", `0 0 ${this.#size.width} ${this.#size.height}`);
    const scale = Math.min(150 / this.#size.width, 170 / this.#size.height);
    Object.assign(this.#map.style, {
      width: `${this.#size.width * scale}px`,
      height: `${this.#size.height * scale}px`,
    });
    this.#settle();
    return shapes;
  }

  fit() {
    this.#isMovedByUser = true;
    this.#centre(LEAST_SCALE);
  }

  zoom(factor, x = this.element.clientWidth / 2, y = this.element.clientHeight / 2) {
    const view = this.#view;
    const scale = clamp(view.scale * factor, LEAST_SCALE, MOST_SCALE);
    this.#isMovedByUser = true;
    this.#show({ x: x - ((x - view.x) * scale) / view.scale, y: y - ((y - view.y) * scale) / view.scale, scale });
  }

  /** Pans as little as will bring a box into view, and keeps it there if the window shrinks. */
  reveal(box) {
    const { x, y, scale } = this.#view;
    const within = (offset, start, length, room) =>
      clamp(offset, MARGIN - start * scale, room - MARGIN - (start + length) * scale);
    const { clientWidth, clientHeight } = this.element;
    this.#kept = box;
    this.#show({ x: within(x, box.x, box.width, clientWidth), y: within(y, box.y, box.height, clientHeight), scale });
  }

  /** Puts a box in the middle, at a size that can be read. */
  goTo(box) {
    this.#kept = box;
    if (this.#view.scale >= READABLE && this.#map.classList.contains("unneeded")) return;
    this.#lookAt(box.x + box.width / 2, box.y + box.height / 2, Math.max(READABLE, this.#view.scale));
  }

  #settle() {
    if (this.#isMovedByUser) this.#show(this.#view);
    else this.#centre(READABLE);
    if (this.#kept) this.reveal(this.#kept);
  }

  /** What does not fit at the scale `least` is shown from its left edge. */
  #centre(least) {
    const [{ width, height }, { clientWidth, clientHeight }] = [this.#size, this.element];
    const scale = clamp(Math.min((clientWidth - 2 * MARGIN) / width, (clientHeight - 2 * MARGIN) / height), least, 1.1);
    this.#show({
      x: Math.max(MARGIN, (clientWidth - width * scale) / 2),
      y: (clientHeight - height * scale) / 2,
      scale,
    });
  }

  #lookAt(x, y, scale) {
    this.#isMovedByUser = true;
    this.#show({ x: this.element.clientWidth / 2 - x * scale, y: this.element.clientHeight / 2 - y * scale, scale });
  }

  #pan(right, down) {
    [this.#isMovedByUser, this.#kept] = [true, null];
    this.#show({ ...this.#view, x: this.#view.x + right, y: this.#view.y + down });
  }

  #show({ x, y, scale }) {
    const [width, height] = [this.#size.width * scale, this.#size.height * scale];
    const { clientWidth, clientHeight } = this.element;
    // Some of the drawing always stays in sight.
    x = clamp(x, 2 * MARGIN - width, clientWidth - 2 * MARGIN);
    y = clamp(y, 2 * MARGIN - height, clientHeight - 2 * MARGIN);
    this.#view = { x, y, scale };
    this.canvas.style.transform = `translate(${Math.round(x)}px, ${Math.round(y)}px) scale(${scale})`;
    const frame = { x: -x, y: -y, width: clientWidth, height: clientHeight };
    for (const [name, value] of Object.entries(frame)) this.#frame.setAttribute(name, value / scale);
    this.#map.classList.toggle("unneeded", x >= 0 && y >= 0 && x + width <= clientWidth && y + height <= clientHeight);
  }

  #onWheel(event) {
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 24;
    if (!event.ctrlKey && !event.metaKey) return this.#pan(-event.deltaX * unit, -event.deltaY * unit);
    const { left, top } = this.element.getBoundingClientRect();
    this.zoom(Math.exp(-clamp(event.deltaY * unit, -25, 25) / 120), event.clientX - left, event.clientY - top);
  }

  #onPress(press) {
    if (press.button !== 0 || !press.isPrimary) return;
    const isOnMap = this.#map.contains(press.target);
    const drag = new AbortController();
    let last = press;
    const move = (event) => {
      if (isOnMap) {
        const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.#map.getScreenCTM().inverse());
        if (Number.isFinite(point.x)) this.#lookAt(point.x, point.y, this.#view.scale);
      } else if (last !== press || Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) > SLOP) {
        // The capture also keeps the release from clicking a node.
        this.element.setPointerCapture(press.pointerId);
        this.#pan(event.clientX - last.clientX, event.clientY - last.clientY);
        last = event;
      }
    };
    if (isOnMap) move(press);
    addEventListener("pointermove", (event) => event.isPrimary && move(event), { signal: drag.signal });
    for (const type of ["pointerup", "pointercancel"])
      addEventListener(type, () => drag.abort(), { signal: drag.signal });
  }
}
