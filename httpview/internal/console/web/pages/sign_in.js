// Asks for a token.
import { get, isStatus, messageOf } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { keepToken } from "../lib/session.js";
import { forgetTraffic } from "../lib/traffic.js";
import { field, input } from "../ui/form.js";
import { brand } from "../ui/widgets.js";

/** @param {() => void} signedIn @param {string} [why] The last session has ended. */
export function signInPage(signedIn, why) {
  const fault = h("p", { class: "fault", role: "alert" }, why);
  // With no name, the field could not get into a URL even if the form were sent.
  const secret = input("", { type: "password", required: true, maxlength: 512 });

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    const token = secret.value.trim();
    try {
      if (!/^[\w-]+\.[\w-]+$/.test(token)) throw new Error("that is not a token, which is two parts with a dot between them");
      await get("admin/whoami", { token });
      keepToken(token);
      signedIn();
    } catch (error) {
      fault.textContent = isStatus(error, 401) ? "The token was refused. It may be wrong, expired or revoked, or lack the audience “admin”." : messageOf(error);
      secret.select();
    }
  }

  forgetTraffic();
  document.title = "Sign in · picokafka";
  return h("main", { class: "gate" }, brand(), h("form", { class: "card", onsubmit },
    h("h1", {}, "Sign in"),
    field("Token", secret, "Paste a token that has the audience “admin”. It is kept in this tab only, until you close it or sign out."),
    fault,
    h("button", { class: "primary" }, "Sign in")));
}
