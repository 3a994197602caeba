// Addresses. They are in the fragment, so the node needs one page, and its logs see no names.

/**
 * @typedef {object} Visit
 * @property {string} name What the route's star stands for.
 * @property {URLSearchParams} query
 * @property {AbortSignal} signal Ends when the person leaves the page.
 *
 * @typedef {(visit: Visit) => import("./dom.js").Child} Page
 * @typedef {Record<string, string | number | null | undefined>} Query
 */

export function currentAddress() {
  const [, place, search] = /** @type {string[]} */ (location.hash.match(/^#?([^?]*)\??(.*)$/s));
  const query = new URLSearchParams(search);
  try {
    return { parts: place.split("/").filter(Boolean).map(decodeURIComponent), query };
  } catch {
    return { parts: [place], query }; // A broken escape, which matches no route.
  }
}

/** @param {Record<string, Page>} routes @param {string[]} parts */
export function matchRoute(routes, parts) {
  for (const [route, page] of Object.entries(routes)) {
    const pattern = route.split("/");
    if (pattern.length === parts.length && pattern.every((part, i) => part === "*" || part === parts[i])) {
      return { page, name: parts[pattern.indexOf("*")] ?? "" };
    }
  }
  return null;
}

/** @param {(string | number)[]} parts @param {Query} [query] */
export function address(parts, query = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => (value ?? "") !== "").map(([name, value]) => [name, String(value)]));
  return `#/${parts.map(encodeURIComponent).join("/")}${search.size ? `?${search}` : ""}`;
}

/** Puts a page's state in its address, without showing the page anew. @param {Query} query */
export const remember = query => history.replaceState(null, "", address(currentAddress().parts, query));

/** @param {...(string | number)} parts */
export function go(...parts) {
  location.hash = address(parts);
}
