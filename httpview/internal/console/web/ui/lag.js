// Lag in a table: the number, and a bar that compares it with the rest of the page.
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { badge, bar } from "./widgets.js";

/** Otherwise a lag of 1 would fill its bar. */
const leastScale = 100;

/**
 * @template {{lag: number | null, unavailable?: string}} T
 * @param {T[]} items
 * @returns {import("./table.js").Column<T>[]}
 */
export function lagColumns(items) {
  const most = Math.max(leastScale, ...items.map(item => item.lag ?? 0));
  return [
    ["Lag", item => item.unavailable ? h("span", { title: item.unavailable }, badge("unavailable", "bad")) : count(item.lag), "number steady"],
    ["Lag as a bar", item => bar(item.lag ?? 0, most), "bare lag minor"],
  ];
}
