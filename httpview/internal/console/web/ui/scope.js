// A token's scope, in brief and in full.
import { h } from "../lib/dom.js";
import { minute } from "../lib/format.js";
import { flagsOf, matcherLists, matcherText, opsOfGroups } from "../lib/scope.js";
import { badge, facts, muted, name } from "./widgets.js";

/** @typedef {import("../lib/types.js").Scope} Scope */

/** @param {import("../lib/dom.js").Child[]} parts */
const chips = parts => parts.length ? h("span", { class: "chips" }, parts) : muted("None");

/** @param {import("../lib/types.js").Matcher[]} matchers @param {number} [most] */
export const matcherChips = (matchers, most = matchers.length) => chips([
  ...matchers.slice(0, most).map(matcher => matcher.prefix === "" ? "All" : h("code", {}, name(matcherText(matcher)))),
  ...matchers.length > most ? [muted(`and ${matchers.length - most} more`)] : [],
]);

/** @param {Scope} scope */
export const rightChips = scope => chips([
  ...[...Map.groupBy(flagsOf(scope), ([group]) => group)].map(([group, flags]) => badge(`${group}: ${flags.map(([, flag]) => flag).join(", ")}`, "accent")),
  ...scope.ops.map(op => badge(op)),
]);

/** @param {Scope} scope */
export const expiry = ({ expiresAtMs }) => expiresAtMs === null ? muted("Never") : expiresAtMs <= Date.now() ? badge("expired", "bad") : minute(expiresAtMs);

/** @param {import("../lib/types.js").Token} token */
export const tokenFacts = ({ id, scope, createdAtMs, issuedBy }) => facts([
  ["Id", name(id)],
  ["Issued", [minute(createdAtMs), issuedBy && [" by ", name(issuedBy)]]],
  ["Expires", expiry(scope)],
  ["Audiences", scope.audiences.join(", ")],
  ["Operations", chips([...new Set([...flagsOf(scope).flatMap(([group, flag]) => opsOfGroups[group][flag]), ...scope.ops])].map(op => badge(op)))],
  ...matcherLists.map(([list, label]) => /** @type {[string, Element]} */ ([label, matcherChips(scope[list])])),
  ["Auto-prefix", scope.autoPrefixStreams ? "Yes" : muted("No")],
]);
