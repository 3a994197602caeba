// What a token's scope means. The node decides; this only lets the console explain.

/** @typedef {import("./types.js").Matcher} Matcher */

/** @type {Record<string, Record<string, string[]>>} */
export const opsOfGroups = {
  stream: { read: ["read", "head", "list"], write: ["create", "append", "trim", "close", "delete"] },
  tokens: { read: ["list_tokens"], write: ["issue_token", "revoke_token"] },
  admin: { read: ["cluster_read", "node_read", "stream_inspect"], write: ["transfer_stream", "update_node_slots"] },
};

/** @type {[import("./types.js").MatcherList, string][]} */
export const matcherLists = [["streams", "Streams"], ["consumerGroups", "Consumer groups"], ["transactionalIds", "Transactional ids"], ["tokens", "Token ids"]];

/** @param {import("./types.js").Scope} scope @returns {[group: string, flag: string][]} */
export const flagsOf = scope => Object.entries(scope.groups).flatMap(([group, flags]) =>
  Object.keys(flags).filter(flag => flags[flag]).map(flag => /** @type {[string, string]} */ ([group, flag])));

/** @param {import("./types.js").Scope} scope */
export const rightsOf = scope => [...scope.ops, ...flagsOf(scope).flatMap(([group, flag]) => opsOfGroups[group][flag])];

/** @param {Matcher[]} matchers @param {string} name */
export const matches = (matchers, name) => matchers.some(({ exact, prefix }) => prefix === undefined ? name === exact : name.startsWith(prefix));

/** An exact name that ends in a star is quoted, so that it does not pass for a prefix. @param {Matcher} matcher */
export const matcherText = ({ exact, prefix }) => exact === undefined ? `${prefix}*` : exact.endsWith("*") ? JSON.stringify(exact) : exact;

/** Takes a name to a line, where a final star makes it a prefix. @param {string} text @returns {Matcher[]} */
export const parseMatchers = text => text.split("\n").map(line => line.trim()).filter(Boolean)
  .map(line => line.endsWith("*") ? { prefix: line.slice(0, -1) } : { exact: line });
