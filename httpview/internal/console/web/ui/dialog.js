// Modal dialogs. The browser holds the focus inside, closes on Escape, and gives the focus back.
import { messageOf } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { toast } from "./toast.js";
import { button } from "./widgets.js";

/** @typedef {import("../lib/dom.js").Child} Child */

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

/** @param {string} title @param {Child} content @param {string} [kind] */
function open(title, content, kind) {
  const dialog = h("dialog", { class: kind, "aria-label": title, onclose: () => { dialog.remove(); } }, h("h2", {}, title), content);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** @param {string} title @param {Child} content @param {string} [kind] */
export function showDialog(title, content, kind) {
  const close = button("Close", () => dialog.close());
  close.autofocus = true;
  const dialog = open(title, [h("div", { class: "body" }, content), h("footer", {}, close)], kind);
}

/**
 * The dialog stays open, with the reason, if act fails.
 * @param {object} options
 * @param {string} options.title
 * @param {Child} options.content
 * @param {string} options.verb The label of the button that acts.
 * @param {(form: import("./form.js").Answers) => Promise<void | (() => void)>} options.act What it returns runs once the dialog has closed.
 * @param {boolean} [options.destructive]
 * @param {string} [options.kind]
 */
export function formDialog({ title, content, verb, act, destructive = false, kind }) {
  const fault = h("p", { class: "fault", role: "alert" });
  // Cancel comes first, so it has the focus in a dialog with no fields.
  const cancel = button("Cancel", () => dialog.close());
  const submit = h("button", { class: destructive ? "danger solid" : "primary" }, verb);
  const form = h("form", { onsubmit }, h("div", { class: "body" }, content), fault, h("footer", {}, cancel, submit));
  const dialog = open(title, form, kind);

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (submit.ariaDisabled) return;
    submit.ariaDisabled = "true";
    fault.textContent = "";
    const data = new FormData(form);
    try {
      const then = await act({ text: field => String(data.get(field) ?? ""), all: field => data.getAll(field).map(String) });
      dialog.close();
      then?.();
    } catch (error) {
      if (dialog.open) fault.textContent = messageOf(error);
      else toast(messageOf(error));
    }
    submit.ariaDisabled = null;
  }
}
