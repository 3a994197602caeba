// A line chart over the last minutes.
import { h, patch, svg } from "../lib/dom.js";
import { longestGapMs } from "../lib/traffic.js";

const height = 168, margin = { top: 10, right: 24, bottom: 24, left: 72 };
/** The time axis grows with the history: each is a span and the step of its labels, in seconds. */
const spans = [[30, 10], [60, 20], [120, 30], [180, 60], [300, 60]];

/** @typedef {import("../lib/traffic.js").Figures & {atMs: number}} Point */
/** @typedef {[figure: keyof import("../lib/traffic.js").Figures, label: string]} Series */

/** A round step that reaches peak in at most four. @param {number} peak @param {number} base Of the unit's prefixes. */
function stepFor(peak, base) {
  const unit = base ** Math.floor(Math.log(peak / 4) / Math.log(base));
  return unit * ([1, 2, 5, 10, 20, 50, 100, 200, 500].find(step => step * unit * 4 >= peak) ?? base);
}

/** Splits a line where nothing was measured. @param {Point[]} points @param {Series[0]} figure */
function runsOf(points, figure) {
  /** @type {[atMs: number, value: number][][]} */
  const runs = [];
  points.forEach((point, i) => {
    const value = point[figure], before = points[i - 1];
    if (value === null) return;
    if (!before || before[figure] === null || point.atMs - before.atMs > longestGapMs) runs.push([]);
    runs.at(-1)?.push([point.atMs, value]);
  });
  return runs;
}

/** @param {number} seconds */
const ago = seconds => seconds === 0 ? "now" : seconds % 60 ? `−${seconds} s` : `−${seconds / 60} min`;

/**
 * @param {object} options
 * @param {string} options.title
 * @param {Series[]} options.series
 * @param {import("../lib/format.js").Format} options.format
 * @param {number} options.least The top of the axis when little happens.
 * @param {number} [options.base]
 * @param {string} [options.whenIdle] Shown if there are samples, but none has a value.
 * @param {AbortSignal} options.signal
 */
export function chart({ title, series, format, least, base = 1000, whenIdle = "No figures", signal }) {
  const legend = h("ul", { class: "legend" }), plot = h("div", { class: "plot" });
  /** @type {Point[]} */
  let points = [];
  /** @type {number | null} */
  let pointerX = null;

  function draw() {
    const width = plot.clientWidth, right = width - margin.right, bottom = height - margin.bottom;
    if (right <= margin.left) return;
    const endMs = points.at(-1)?.atMs ?? 0;
    const [span, tick] = spans.find(([seconds]) => seconds * 1100 >= endMs - (points[0]?.atMs ?? 0)) ?? spans[spans.length - 1];
    const shown = points.filter(point => point.atMs >= endMs - span * 1000);
    const peaks = series.map(([figure]) => shown.some(point => point[figure] !== null) ? Math.max(...shown.map(point => point[figure] ?? 0)) : null);
    const peak = Math.max(least, ...peaks.map(Number)), step = stepFor(peak, base), steps = Math.ceil(peak / step);
    const x = (/** @type {number} */ atMs) => right - (right - margin.left) * (endMs - atMs) / (span * 1000);
    const y = (/** @type {number} */ value) => bottom - (bottom - margin.top) * value / (step * steps);
    const distance = (/** @type {Point} */ point) => Math.abs(x(point.atMs) - (pointerX ?? right));
    const picked = shown.toSorted((a, b) => distance(a) - distance(b)).at(0);
    const summary = series.map(([figure, label], i) => `${label}: now ${format(shown.at(-1)?.[figure])}, peak ${format(peaks[i])}`).join(". ");

    patch(legend, series.map(([figure, label], i) => h("li", { class: `series-${i}` }, h("i"), label, " ", h("strong", {}, format(picked?.[figure])))));
    patch(plot, svg("svg", { width, height, role: "img", "aria-label": `${title} over the last ${span} seconds. ${summary}.` },
      Array.from({ length: steps + 1 }, (_, i) => [
        svg("line", { class: "grid", x1: margin.left, x2: right, y1: y(i * step), y2: y(i * step) }),
        svg("text", { x: margin.left - 8, y: y(i * step) + 4, "text-anchor": "end" }, format(i * step)),
      ]),
      Array.from({ length: span / tick + 1 }, (_, i) => svg("text", { x: x(endMs - i * tick * 1000), y: height - 6, "text-anchor": "middle" }, ago(i * tick))),
      series.map(([figure], i) => svg("g", { class: `series-${i}` }, runsOf(shown, figure).map(run => {
        const line = run.map(([atMs, value]) => `${x(atMs).toFixed(1)},${y(value).toFixed(1)}`).join("L");
        return [svg("path", { class: "area", d: `M${x(run[0][0])},${bottom}L${line}V${bottom}Z` }), svg("path", { class: "line", d: `M${line}h0` })];
      }), picked && picked[figure] !== null && svg("circle", { cx: x(picked.atMs), cy: y(picked[figure]), r: 3 }))),
      pointerX !== null && picked && svg("line", { class: "cursor", x1: x(picked.atMs), x2: x(picked.atMs), y1: margin.top, y2: bottom }),
      peaks.every(value => value === null) &&
        svg("text", { class: "hint", x: (margin.left + right) / 2, y: bottom / 2, "text-anchor": "middle" }, points.length ? whenIdle : "Measuring…")));
  }

  /** @param {number | null} at */
  function pointAt(at) {
    pointerX = at;
    draw();
  }
  plot.onpointermove = event => pointAt(event.clientX - plot.getBoundingClientRect().left);
  plot.onpointerleave = () => pointAt(null);
  const resizes = new ResizeObserver(draw);
  resizes.observe(plot);
  signal.addEventListener("abort", () => resizes.disconnect());

  return {
    element: h("section", { class: "card chart", "aria-label": title }, h("h2", {}, title), legend, plot),
    /** @param {Point[]} history */
    show(history) {
      points = history;
      draw();
    },
  };
}
