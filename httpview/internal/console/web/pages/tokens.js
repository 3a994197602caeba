// The tokens that the person may see.
import { issueToken, revokeToken } from "../actions/tokens.js";
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { can, identity, lacks } from "../lib/session.js";
import { showDialog } from "../ui/dialog.js";
import { pagedList } from "../ui/list.js";
import { expiry, matcherChips, rightChips, tokenFacts } from "../ui/scope.js";
import { notice, scopeNotice } from "../ui/states.js";
import { badge, button, heading, muted, name } from "../ui/widgets.js";

const shownMatchers = 2;

/** @type {import("../lib/router.js").Page} */
export function tokensPage({ query, signal }) {
  /** @type {ReturnType<typeof pagedList>} */
  const list = pagedList({
    signal, what: "tokens", everyMs: 10_000, search: can("list_tokens") ? { label: "Search by the start of an id", query } : undefined,
    whenEmpty: "Issue one for each application, with no more rights than it needs.",
    /** @returns {Promise<import("../lib/types.js").Listing<import("../lib/types.js").Token>>} */
    load: ({ search, cursor, limit, signal }) => get("admin/tokens", { signal, query: { prefix: search, cursor, limit } }),
    keyOf: token => token.id,
    columns: () => [
      ["Id", token => h("span", { class: "chips" },
        h("button", { type: "button", class: "opener", onclick: () => showDialog("Token", tokenFacts(token)) }, name(token.id)),
        token.id === identity()?.id && badge("you"))],
      ["Rights", token => rightChips(token.scope), "minor"],
      ["Streams", token => matcherChips(token.scope.streams, shownMatchers)],
      ["Audiences", token => muted(token.scope.audiences.join(", ")), "minor"],
      ["Expires", token => expiry(token.scope), "nowrap minor"],
      ["Actions", token => button("Revoke", () => revokeToken(token.id, list.reload),
        { kind: "small danger", about: token.id, refusal: lacks("revoke_token", "tokens", token.id) }), "bare number"],
    ],
  });
  return [
    heading({
      title: "Tokens", about: "A token can issue only tokens that are no wider than itself.",
      actions: button("Issue token", () => issueToken(list.reload), { kind: "primary", icon: "plus", refusal: lacks("issue_token") }),
    }),
    !identity() && notice("This node asks for no token. Those issued here count once it runs with --auth required."),
    can("list_tokens") && scopeNotice("tokens", "the tokens"),
    h("div", { class: "card" }, list.element),
  ];
}
