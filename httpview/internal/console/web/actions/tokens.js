// Issuing and revoking tokens.
import { path, post, remove } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { minute } from "../lib/format.js";
import { matcherLists, opsOfGroups, parseMatchers } from "../lib/scope.js";
import { can, identity } from "../lib/session.js";
import { formDialog, showDialog } from "../ui/dialog.js";
import { checkbox, field, input, select, sideBySide, textarea } from "../ui/form.js";
import { notice } from "../ui/states.js";
import { toast } from "../ui/toast.js";
import { copyButton, name } from "../ui/widgets.js";

const hourMs = 3_600_000, dayMs = 24 * hourMs;
const audiences = { pico: "pico HTTP", durable_streams: "Durable Streams", kafka: "Kafka", admin: "Admin and console" };
/** @type {Record<string, Record<string, string>>} */
const flagLabels = {
  stream: { read: "Read streams", write: "Write and delete streams" },
  tokens: { read: "List tokens", write: "Issue and revoke tokens" },
  admin: { read: "Inspect the cluster", write: "Move streams, change nodes" },
};
const examples = { streams: "/orders/*", consumerGroups: "billing-*", transactionalIds: "billing-*", tokens: "team/*" };

/** The moments at which a new token may expire: none is later than the issuer's own. @returns {[string | number, string][]} */
function expiries() {
  const own = identity()?.scope.expiresAtMs ?? null;
  /** @type {[number, string][]} */
  const spans = [[30 * dayMs, "In 30 days"], [hourMs, "In an hour"], [dayMs, "In a day"], [365 * dayMs, "In a year"]];
  const moments = spans.map(([ms, label]) => /** @type {[number, string]} */ ([Date.now() + ms, label])).filter(([atMs]) => atMs <= (own ?? Infinity));
  return [...moments, own === null ? ["", "Never"] : [own, `With yours, at ${minute(own)}`]];
}

/** What the issuer lacks cannot be chosen. */
function scopeFields() {
  const own = identity()?.scope;
  return [
    h("fieldset", {}, h("legend", {}, "Where it works"), h("div", { class: "checks" }, Object.entries(audiences).map(([audience, label]) =>
      checkbox("audience", audience, label, { disabled: own && !own.audiences.includes(audience) })))),
    h("fieldset", {}, h("legend", {}, "What it may do"),
      h("div", { class: "checks" }, Object.entries(flagLabels).map(([group, flags]) => Object.entries(flags).map(([flag, label]) =>
        checkbox(group, flag, label, { disabled: own && !own.groups[group][flag], title: opsOfGroups[group][flag].join(", ") })))),
      h("details", {}, h("summary", {}, "Single operations"), h("div", { class: "checks many" },
        Object.values(opsOfGroups).flatMap(flags => Object.values(flags).flat()).map(op => checkbox("op", op, op, { disabled: !can(op) }))))),
    h("fieldset", {}, h("legend", {}, "On what"),
      h("small", {}, "One name to a line. A final * makes it a prefix, * alone is all, and an empty list is none."),
      sideBySide(matcherLists.map(([list, label]) => field(label, textarea(`list-${list}`, { placeholder: `such as ${examples[list]}` })))),
      checkbox("autoPrefix", "on", "Put its HTTP paths under its one stream prefix")),
  ];
}

/** @param {import("../ui/form.js").Answers} form */
const scopeIn = form => ({
  ...Object.fromEntries(matcherLists.map(([list]) => [list, parseMatchers(form.text(`list-${list}`))])),
  groups: Object.fromEntries(Object.keys(flagLabels).map(group => [group, Object.fromEntries(form.all(group).map(flag => [flag, true]))])),
  ops: form.all("op"),
  audiences: form.all("audience"),
  autoPrefixStreams: form.text("autoPrefix") !== "",
  expiresAtMs: form.text("expires") ? Number(form.text("expires")) : null,
});

/** @param {{id: string, token: string}} issued */
function showSecret({ id, token }) {
  const secret = h("code", { class: "secret" }, token);
  showDialog("Token issued", [
    h("p", {}, "This is the token ", h("strong", {}, name(id)), "."),
    secret,
    h("div", {}, copyButton(token, secret)),
    notice("Copy it now. The cluster does not keep it, and cannot show it again."),
  ]);
}

/** @param {() => void} done */
export const issueToken = done => formDialog({
  title: "Issue a token", verb: "Issue", kind: "large",
  content: [
    sideBySide(field("Id", input("id", { required: true, maxlength: 96, placeholder: "such as apps/billing" })), field("Expires", select("expires", expiries()))),
    scopeFields(),
  ],
  async act(form) {
    /** @type {{id: string, token: string}} */
    const issued = await post("admin/tokens", { id: form.text("id").trim(), scope: scopeIn(form) });
    done();
    return () => showSecret(issued);
  },
});

/** @param {string} id @param {() => void} done */
export const revokeToken = (id, done) => formDialog({
  title: "Revoke this token?", verb: "Revoke", destructive: true,
  content: [
    h("p", {}, "Whatever uses ", h("strong", {}, name(id)), " is cut off within seconds. It cannot be undone."),
    id === identity()?.id && notice("You are signed in with this token, and will be signed out."),
  ],
  async act() {
    await remove(path`admin/tokens/${id}`);
    toast(`Revoked ${id}.`);
    done();
  },
});
