// A value that follows the server, but only while something shows it and the tab is in view.

export class Feed {
  value = null;
  /** Why the latest attempt failed, if it did. */
  problem = null;

  #read;
  #pace;
  #listeners = new Set();
  #running = null;
  #lastEnd = -Infinity;
  #rest = 0;
  #isWanted = false;
  #wake = () => {};

  /**
   * `read(publish, signal)` publishes one value or a stream of them. It is called again `pace.usual` ms after it ends,
   * or sooner when nudged, but never within `pace.least` ms or `pace.restFactor` times as long as it took.
   */
  constructor(read, pace) {
    this.#read = read;
    this.#pace = { restFactor: 0, ...pace };
  }

  /** Calls `listener` now if anything is known, and after each change until `signal` is aborted. */
  watch(signal, listener) {
    if (signal.aborted) return;
    this.#listeners.add(listener);
    document.addEventListener("visibilitychange", () => this.#startOrStop(), { signal });
    signal.addEventListener("abort", () => {
      this.#listeners.delete(listener);
      // The next view may be about to watch it too.
      queueMicrotask(() => this.#startOrStop());
    });
    if (this.value || this.problem) listener();
    this.#startOrStop();
  }

  /** Says that the value has probably changed. */
  nudge() {
    this.#isWanted = true;
    this.#wake();
  }

  #startOrStop() {
    if (this.#listeners.size === 0 || document.hidden) {
      this.#running?.abort();
      this.#running = null;
      this.#wake();
    } else if (!this.#running) {
      this.#running = new AbortController();
      this.#isWanted = true;
      this.#follow(this.#running.signal);
    }
  }

  async #follow(signal) {
    while (!signal.aborted) {
      const pause = this.#isWanted ? this.#pace.least : this.#pace.usual;
      const wait = this.#lastEnd + Math.max(pause, this.#rest) - performance.now();
      if (wait > 0) await this.#sleep(wait);
      else await this.#readOnce(signal);
    }
  }

  async #readOnce(signal) {
    const start = performance.now();
    [this.#isWanted, this.#lastEnd] = [false, start];
    try {
      await this.#read((value) => signal.aborted || this.#tell(value, null), signal);
      this.#rest = (performance.now() - start) * this.#pace.restFactor;
    } catch (problem) {
      if (signal.aborted) return;
      [this.#isWanted, this.#rest] = [true, 3000];
      this.#tell(this.value, problem);
    }
    this.#lastEnd = performance.now();
  }

  #sleep(millis) {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, millis);
      this.#wake = () => resolve(clearTimeout(timer));
    });
  }

  #tell(value, problem) {
    [this.value, this.problem] = [value, problem];
    // Each in a task of its own, so that a fault in a view is not taken for the server's.
    for (const listener of this.#listeners) queueMicrotask(() => this.#listeners.has(listener) && listener());
  }
}
