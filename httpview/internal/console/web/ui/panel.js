// A part of a page that loads its content, and keeps it current.
import { isStatus, messageOf } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { poll } from "../lib/poll.js";
import { failure, loading, notice } from "./states.js";

/**
 * @template T
 * @param {object} options
 * @param {AbortSignal} options.signal
 * @param {string} options.what Completes "Loading" and "This token may not see".
 * @param {(signal: AbortSignal) => Promise<T>} options.load
 * @param {(data: T) => import("../lib/dom.js").Child} options.render
 * @param {number | (() => number)} [options.everyMs] The time between loads, or 0 to load once.
 */
export function panel({ signal, what, load, render, everyMs = 5000 }) {
  const element = h("div", { class: "panel", tabindex: -1 }, loading(what));
  let run = new AbortController();
  /** @type {() => import("../lib/dom.js").Child} */
  let content = () => loading(what);
  const redraw = () => patch(element, content());

  /** Drops the load in progress, whose answer would be to an older question. */
  function reload() {
    run.abort();
    run = new AbortController();
    const current = AbortSignal.any([signal, run.signal]), periodMs = typeof everyMs === "number" ? everyMs : everyMs();
    /** @type {T | undefined} */
    let shown;
    element.ariaBusy = "true";
    poll(current, periodMs, async () => {
      let again = periodMs > 0;
      try {
        const data = await load(current);
        if (current.aborted) return false;
        shown = data;
        content = () => render(data);
      } catch (error) {
        if (current.aborted) return false;
        again &&= !isStatus(error, 400, 403);
        content = () => shown === undefined || isStatus(error, 400, 403, 404) ? failure(error, what, reload)
          : [notice(`This may be out of date. ${messageOf(error)} Trying again…`), render(shown)];
      }
      redraw();
      element.ariaBusy = null;
      return again;
    });
  }

  queueMicrotask(reload); // By then the caller has what this returns.
  return { element, reload, redraw };
}
