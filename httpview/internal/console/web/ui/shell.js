// What surrounds every page: navigation, the theme, and who is signed in.
import { h } from "../lib/dom.js";
import { identity } from "../lib/session.js";
import { chooseTheme, currentTheme, themes } from "../lib/theme.js";
import { icon } from "./icons.js";
import { brand, button, name } from "./widgets.js";

/** @type {[import("./icons.js").IconName, string][]} */
const sections = [["cluster", "Cluster"], ["topics", "Topics"], ["groups", "Groups"], ["schemas", "Schemas"], ["tokens", "Tokens"]];

const themeSwitch = () => h("fieldset", { class: "themes", "aria-label": "Theme" }, themes.map(theme =>
  h("label", { title: `Use the ${theme} theme` },
    h("input", { type: "radio", name: "theme", "aria-label": `Use the ${theme} theme`, checked: theme === currentTheme(), onchange: () => chooseTheme(theme) }),
    icon(/** @type {import("./icons.js").IconName} */ (theme)))));

/** @param {() => void} signOut */
function account(signOut) {
  const token = identity();
  return h("div", { class: "account" },
    h("a", { href: "#/access", title: "What you may do" }, h("small", {}, token ? "Signed in as " : "No token needed "), name(token?.id ?? "Open access")),
    h("div", { class: "row" }, themeSwitch(), token && button("Sign out", signOut, { kind: "small" })));
}

/** The key / goes to the page's search, or else to that for topics. @param {KeyboardEvent} event */
function searchKey(event) {
  const typing = event.target instanceof Element && event.target.closest("input:not([type=radio], [type=checkbox]), textarea, select, dialog");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || typing || !document.querySelector(".shell")) return;
  event.preventDefault();
  const focus = () => /** @type {HTMLInputElement | null} */ (document.querySelector("main [type=search]"))?.focus();
  if (document.querySelector("main [type=search]")) return focus();
  addEventListener("hashchange", focus, { once: true });
  location.hash = "#/topics";
}
addEventListener("keydown", searchKey);

/** @param {() => void} signOut */
export function createShell(signOut) {
  const main = h("main");
  const links = sections.map(([section, label]) => h("a", { href: `#/${section}` }, icon(section), label));
  const toContent = () => main.querySelector("h1")?.focus();
  let first = true;
  return {
    element: h("div", { class: "shell" },
      // The fragment is the page's address, so the link must not change it.
      h("a", { class: "skip", href: "#/", onclick: (/** @type {Event} */ event) => (event.preventDefault(), toContent()) }, "Skip to content"),
      h("header", { class: "side" }, brand(), h("nav", { "aria-label": "Sections" }, links), account(signOut)),
      main),

    /** @param {string} section @param {import("../lib/dom.js").Child} content */
    show(section, content) {
      links.forEach((link, i) => link.ariaCurrent = sections[i][0] === section ? "page" : null);
      main.replaceChildren(h("div", { class: "page" }, content));
      document.title = `${main.querySelector("h1")?.textContent} · picokafka`;
      scrollTo(0, 0);
      if (!first) toContent(); // A screen reader then says where the link has led.
      first = false;
    },
  };
}
