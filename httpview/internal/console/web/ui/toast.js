// Short messages, which screen readers also speak.
import { h } from "../lib/dom.js";

const shownMs = 6000;

/** Takes the place of the one before. @param {string} text */
export function toast(text) {
  const message = h("p", {}, text);
  document.getElementById("toasts")?.replaceChildren(message);
  setTimeout(() => message.remove(), shownMs);
}

/** For an action that leads to another page, which would clear it. @param {string} text */
export const toastOnNextPage = text => addEventListener("hashchange", () => toast(text), { once: true });

export const clearToast = () => document.getElementById("toasts")?.replaceChildren();
