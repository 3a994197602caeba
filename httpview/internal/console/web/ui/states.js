// What stands in for content: while it loads, if there is none, and if it cannot be had.
import { isStatus, messageOf } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { matcherText } from "../lib/scope.js";
import { identity } from "../lib/session.js";
import { icon } from "./icons.js";
import { button, name } from "./widgets.js";

/** @typedef {import("../lib/dom.js").Child} Child */

/** @param {import("./icons.js").IconName} picture @param {string} title @param {Child} text @param {Child} [action] */
const state = (picture, title, text, action) => h("div", { class: "state", "data-key": "state" }, icon(picture), h("strong", {}, title), h("p", {}, text), action);

/** @param {string} what */
export const loading = what => h("div", { class: "state", "data-key": "state" }, h("i", { class: "spinner" }), h("p", {}, `Loading ${what}…`));

/** @param {string} title @param {Child} text */
export const empty = (title, text) => state("empty", title, text);

/** @param {unknown} error @param {string} what @param {() => unknown} retry */
export function failure(error, what, retry) {
  if (isStatus(error, 403)) return state("lock", `This token may not see ${what}`, [messageOf(error), " ", h("a", { href: "#/access" }, "See what it may do.")]);
  if (isStatus(error, 404)) return state("empty", "Not found", messageOf(error));
  return state("warning", `Could not load ${what}`, messageOf(error), button("Try again", retry));
}

/** @param {Child} text @param {"warn" | "info"} [tone] */
export const notice = (text, tone = "warn") => h("p", { class: `notice ${tone}`, "data-key": "notice" }, icon(tone === "warn" ? "warning" : "lock"), h("span", {}, text));

/** @param {import("../lib/types.js").Unasked[]} nodes @param {string} what */
export const unaskedNotices = (nodes, what) => nodes.map(node => notice(`The ${what} of node ${node.nodeId} are missing: ${node.error}`));

/** Says that a list is cut down to the token's scope, if it is. @param {import("../lib/types.js").MatcherList} list @param {string} what */
export function scopeNotice(list, what) {
  const matchers = identity()?.scope[list];
  if (!matchers || matchers.some(({ prefix }) => prefix === "" || (list === "streams" && prefix === "/"))) return null;
  return notice(matchers.length ? [`This token sees only ${what} `, name(matchers.map(matcherText).join(", "))] : `This token's ${list} list is empty, so it sees none.`, "info");
}
