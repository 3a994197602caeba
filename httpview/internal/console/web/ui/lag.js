// Lag in a table: the number, and a bar that compares it with the rest of the page.
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { badge, bar } from "./widgets.js";

/**
 * @template {{lag: number | null, unavailable?: string}} T
 * @param {T[]} items
 * @returns {import("./table.js").Column<T>[]}
 */
export function lagColumns(items) {
  const most = Math.max(...items.map(item => item.lag ?? 0));
  return [
    ["Lag", item => item.unavailable ? h("span", { title: item.unavailable }, badge("unavailable", "bad")) : count(item.lag), "number steady"],
    ["Share of the largest lag", item => bar(item.lag ?? 0, most), "bare lag minor"],
  ];
}
