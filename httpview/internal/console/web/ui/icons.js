// Line icons on a grid of 24.
import { svg } from "../lib/dom.js";

const outlines = {
  cluster: "M3 12h4l3-8 4 16 3-8h4",
  topics: "M4 6h10M18 6h2M4 12h16M4 18h6M14 18h6",
  groups: "M12.5 8a3.5 3.5 0 1 1-7 0 3.5 3.5 0 0 1 7 0M3 20c0-7 12-7 12 0M16 5c4 0 4 6 0 6M18 15c2 .8 3 2.5 3 5",
  schemas: "M9 4C4 4 9 12 4 12c5 0 0 8 5 8M15 4c5 0 0 8 5 8-5 0 0 8-5 8",
  tokens: "M12 16a4 4 0 1 1-8 0 4 4 0 0 1 8 0M11 13l9-9M16 8l3 3",
  search: "M17 10.5a6.5 6.5 0 1 1-13 0 6.5 6.5 0 0 1 13 0M15.5 15.5L20 20",
  plus: "M12 5v14M5 12h14",
  lock: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
  warning: "M12 4l9 16H3zM12 10v4M12 17v.1",
  empty: "M4 13l3-8h10l3 8v6H4zM4 13h5l1 2.5h4l1-2.5h5",
  play: "M8 5l11 7-11 7z",
  pause: "M9 5v14M15 5v14",
  system: "M3 5h18v11H3zM8 20h8M12 16v4",
  light: "M16 12a4 4 0 1 1-8 0 4 4 0 0 1 8 0M12 2v2M12 20v2M2 12h2M20 12h2M5 5l1.4 1.4M17.6 17.6L19 19M5 19l1.4-1.4M17.6 6.4L19 5",
  dark: "M20 14.5A8.5 8.5 0 1 1 9.5 4 7 7 0 0 0 20 14.5",
};

/** @typedef {keyof typeof outlines} IconName */

/** @param {IconName} name */
export const icon = name => svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: outlines[name] }));
