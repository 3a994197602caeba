// A table that is read a page at a time, with an optional search.
import { h } from "../lib/dom.js";
import { remember } from "../lib/router.js";
import { icon } from "./icons.js";
import { panel } from "./panel.js";
import { empty } from "./states.js";
import { table } from "./table.js";
import { button } from "./widgets.js";

const pageSize = 50;
const typingMs = 200;
const longestSearch = 256;

/** @typedef {import("../lib/dom.js").Child} Child */
/** @typedef {{search: string, cursor: string, limit: number, signal: AbortSignal}} PageRequest */

/** @param {string} label @param {string} value @param {AbortSignal} signal @param {(text: string) => void} search */
export function searchBox(label, value, signal, search) {
  let timer = 0;
  const input = h("input", {
    type: "search", value, placeholder: label, "aria-label": label, "aria-keyshortcuts": "/", maxlength: longestSearch, spellcheck: "false", autocomplete: "off",
    oninput() {
      clearTimeout(timer);
      timer = setTimeout(() => signal.aborted || search(input.value), typingMs);
    },
  });
  return h("div", { class: "search" }, icon("search"), input, h("kbd", { "aria-hidden": "true" }, "/"));
}

/**
 * @template T
 * @param {object} options
 * @param {AbortSignal} options.signal
 * @param {string} options.what A plural, such as "topics".
 * @param {(request: PageRequest) => Promise<import("../lib/types.js").Listing<T> & {notes?: () => Child}>} options.load
 * @param {(items: T[]) => import("./table.js").Column<T>[]} options.columns
 * @param {(item: T) => string | number} options.keyOf
 * @param {string} options.whenEmpty Says how the list gets its first item.
 * @param {{label: string, query: URLSearchParams}} [options.search] With it, the search and the page are in the address.
 * @param {number} [options.everyMs] A search is not repeated.
 */
export function pagedList({ signal, what, load, columns, keyOf, whenEmpty, search, everyMs = 5000 }) {
  let text = search?.query.get("search") ?? "";
  let cursors = [...new Set(["", search?.query.get("cursor") ?? ""])]; // Of the pages that led here.

  /** @param {string[]} trail */
  function turnTo(trail) {
    cursors = trail;
    if (search) remember({ search: text, cursor: cursors.at(-1) });
    reload();
  }

  /** @param {string | null} next */
  function pager(next) {
    const trail = cursors;
    return (next !== null || trail.length > 1) && h("nav", { class: "pager", "aria-label": `Pages of ${what}` },
      button("Previous", () => turnTo(trail.slice(0, -1)), { kind: "small", off: trail.length === 1 }),
      button("Next", () => turnTo([...trail, next ?? ""]), { kind: "small", off: next === null }));
  }

  /** @param {string | null} next */
  function nothing(next) {
    if (next !== null) return empty(`No ${what} so far`, "There are more to look through on the next page.");
    if (cursors.length > 1) return empty(`No more ${what}`, "This is the end of the list.");
    return text ? empty(`No ${what} match`, `Nothing was found for “${text}”.`) : empty(`No ${what}`, whenEmpty);
  }

  const { element, reload } = panel({
    signal, what, everyMs: () => text ? 0 : everyMs,
    load: signal => load({ search: text.trim(), cursor: cursors.at(-1) ?? "", limit: pageSize, signal }),
    render: ({ items, next, notes }) => [notes?.(), items.length ? table(what, columns(items), items, keyOf) : nothing(next), pager(next)],
  });
  const box = search && h("div", { class: "toolbar" }, searchBox(search.label, text, signal, typed => {
    text = typed;
    turnTo([""]);
  }));
  return { element: h("div", {}, box, element), reload };
}
