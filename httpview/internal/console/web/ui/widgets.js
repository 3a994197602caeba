// Small parts that many pages use.
import { h, svg } from "../lib/dom.js";
import { address } from "../lib/router.js";
import { revealed } from "../lib/values.js";
import { icon } from "./icons.js";
import { toast } from "./toast.js";

/** @typedef {import("../lib/dom.js").Child} Child */

export const brand = () => h("div", { class: "brand" }, h("img", { src: "console/icon.svg", alt: "", width: 28, height: 28 }), "picokafka");

/** Text that someone else chose. @param {string} text */
export const name = text => h("bdi", { class: "name" }, revealed(text));

/** @param {Child} text */
export const muted = text => h("span", { class: "muted" }, text);

/** @param {(string | number)[]} parts @param {string} text @param {import("../lib/router.js").Query} [query] */
export const link = (parts, text, query) => h("a", { href: address(parts, query) }, name(text));

/** @param {number} id */
export const nodeLink = id => h("a", { class: "nowrap", href: address(["cluster", id]) }, `Node ${id}`);

/** @param {Child} text @param {"" | "good" | "warn" | "bad" | "accent"} [tone] */
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

/** @type {Record<string, "" | "good" | "bad">} */
const tones = { serving: "good", Stable: "good", stopped: "", Empty: "", silent: "bad", fenced: "bad", Dead: "bad" };

/** The state of a node or a group. Those that pass are shown as warnings. @param {string} state */
export const stateBadge = state => badge([h("i", { class: "dot" }), state.replace(/\B[A-Z]/g, " $&").toLowerCase()], tones[state] ?? "warn");

/**
 * A button that the token may not use stays in reach of the keyboard, and says why when it is pressed.
 * @param {string} label @param {() => unknown} act
 * @param {{kind?: string, icon?: import("./icons.js").IconName, refusal?: string, off?: boolean, about?: string}} [options]
 *   About tells it from the same button in other rows.
 */
export function button(label, act, { kind = "", icon: picture, refusal = "", off = false, about } = {}) {
  return h("button", {
    type: "button", class: kind, title: refusal || null, "aria-disabled": (off || refusal !== "") && "true", "aria-label": about && `${label} ${about}`,
    onclick: () => refusal ? toast(refusal) : off || act(),
  }, refusal ? icon("lock") : picture && icon(picture), label);
}

/** Without a secure context there is no clipboard, so the text is selected for the person to copy. @param {string} text @param {Element} shown */
export function copyButton(text, shown) {
  const copy = button("Copy", async () => {
    try {
      await navigator.clipboard.writeText(text);
      copy.textContent = "Copied";
    } catch {
      getSelection()?.selectAllChildren(shown);
      copy.textContent = "Selected: copy it with the keyboard";
    }
  }, { kind: "small" });
  return copy;
}

/** @param {{title: string, trail?: Child[], about?: Child, actions?: Child}} parts The trail has links to the pages above. */
export const heading = ({ title, trail = [], about, actions }) => h("header", { class: "heading" },
  h("div", {},
    trail.length > 0 && h("nav", { class: "trail", "aria-label": "Breadcrumb" }, trail),
    h("h1", { tabindex: -1 }, name(title)),
    about && h("p", { class: "muted" }, about)),
  actions && h("div", { class: "row" }, actions));

/** @param {string} title @param {Child} content @param {Child} [aside] */
export const card = (title, content, aside) => h("section", { class: "card", "aria-label": title },
  h("header", {}, h("h2", {}, title), aside), content);

/** @param {[label: string, value: Child, note?: Child][]} figures */
export const tiles = figures => h("dl", { class: "tiles" }, figures.map(([label, value, note]) =>
  h("div", {}, h("dt", {}, label), h("dd", {}, h("strong", {}, value), h("small", {}, note)))));

/** @param {[label: string, value: Child][]} pairs */
export const facts = pairs => h("dl", { class: "facts" }, pairs.map(([label, value]) => [h("dt", {}, label), h("dd", {}, value)]));

/** Pictures a number that stands beside it. @param {number} value @param {number} most */
export const bar = (value, most) => svg("svg", { class: "bar", "aria-hidden": "true" },
  svg("rect", { height: "100%", rx: 3, width: `${value > 0 ? Math.max(2, 100 * value / most) : 0}%` }));
