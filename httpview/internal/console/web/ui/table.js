// Tables of data.
import { h } from "../lib/dom.js";

/**
 * @template T
 * @typedef {[title: string, cell: (item: T) => import("../lib/dom.js").Child, classes?: string]} Column
 *   The class "number" aligns right, "wide" is the main column, "minor" is left out of
 *   a narrow window, and "bare" has a title for screen readers only.
 */

/**
 * @template T
 * @param {string} label @param {Column<T>[]} columns @param {T[]} items @param {(item: T) => string | number} keyOf
 */
export const table = (label, columns, items, keyOf) => h("div", { class: "table", "data-key": "table" }, h("table", { "aria-label": label },
  h("thead", {}, h("tr", {}, columns.map(([title, , classes]) => h("th", { scope: "col", class: classes }, h("span", {}, title))))),
  h("tbody", {}, items.map(item => h("tr", { "data-key": keyOf(item) }, columns.map(([, cell, classes]) => h("td", { class: classes }, cell(item))))))));
