// The links between a topic's pages.
import { h } from "../lib/dom.js";
import { address } from "../lib/router.js";

/** @param {string} id @param {"Overview" | "Records"} current */
export const topicTabs = (id, current) => h("nav", { class: "tabs", "aria-label": "Topic" },
  Object.entries({ Overview: ["topics", id], Records: ["topics", id, "records"] }).map(([label, parts]) =>
    h("a", { href: address(parts), "aria-current": label === current && "page" }, label)));
