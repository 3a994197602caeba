// Who is signed in, in this tab.
import { matches, rightsOf } from "./scope.js";

const key = "picokafka.token";
/** @type {import("./types.js").Token | null} */
let token = null;
let rejected = () => {};

export const wireToken = () => sessionStorage.getItem(key);

/** @param {string} wire */
export const keepToken = wire => sessionStorage.setItem(key, wire);

export function forgetToken() {
  sessionStorage.removeItem(key);
  token = null;
}

/** @param {() => void} listener Is called when the node asks for another token. */
export function onRejection(listener) {
  rejected = listener;
}

export const rejectToken = () => rejected();

/** Null if the node asks for no token. */
export const identity = () => token;

/** @param {import("./types.js").Token | null} current */
export function setIdentity(current) {
  token = current;
}

/** Whether the token has any one of the operations. @param {...string} ops */
export const can = (...ops) => !token || rightsOf(token.scope).some(op => ops.includes(op));

/**
 * Says why the token may not do something, or returns "" if it may.
 * @param {string} op @param {import("./types.js").MatcherList} [list] @param {string} [name] What the list must match.
 */
export function lacks(op, list, name = "") {
  if (!can(op)) return `This token lacks the right “${op}”.`;
  return token && list && !matches(token.scope[list], name) ? `This token's ${list} do not include ${name}.` : "";
}
