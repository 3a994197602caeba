// Fields with their labels.
import { h } from "../lib/dom.js";

/** @typedef {import("../lib/dom.js").Props} Props */
/** @typedef {{text: (field: string) => string, all: (field: string) => string[]}} Answers */

let fields = 0;

/** @param {string} label @param {HTMLElement} control @param {string} [hint] */
export function field(label, control, hint) {
  control.id = `field-${++fields}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  return h("div", { class: "field" }, h("label", { for: control.id }, label), control, hint && h("small", { id: `${control.id}-hint` }, hint));
}

/** @param {string} name @param {Props} [props] */
export const input = (name, props) => h("input", { name, autocomplete: "off", spellcheck: "false", ...props });

/** @param {string} name @param {Props} [props] */
export const wholeNumber = (name, props) => input(name, { type: "number", min: 0, max: Number.MAX_SAFE_INTEGER, step: 1, ...props });

/** @param {string} name @param {Props} [props] */
export const textarea = (name, props) => h("textarea", { name, rows: 2, spellcheck: "false", ...props });

/** @param {string} name @param {[value: string | number, label: string][]} options @param {Props} [props] */
export const select = (name, options, props) => h("select", { name, ...props }, options.map(([value, label]) => h("option", { value }, label)));

/** @param {string} name @param {string} value @param {string} label @param {Props} [props] */
export const checkbox = (name, value, label, props) => h("label", { class: "check" }, h("input", { type: "checkbox", name, value, ...props }), label);

/** @param {...import("../lib/dom.js").Child} parts */
export const sideBySide = (...parts) => h("div", { class: "fields" }, parts);
