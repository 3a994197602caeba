// Calls to the admin API of the node that served the page.
import { rejectToken, wireToken } from "./session.js";

/** The node gives up on storage after 30 s, and on its queue after 10. */
const timeoutMs = 45_000;

/** @typedef {{query?: Record<string, string | number | null | undefined>, signal?: AbortSignal}} Options */

/** A refusal. Its status is 0 if no answer came. */
export class ApiError extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error @param {...number} statuses */
export const isStatus = (error, ...statuses) => error instanceof ApiError && statuses.includes(error.status);

/** @param {unknown} error */
export function messageOf(error) {
  const text = error instanceof Error ? error.message : String(error);
  return text.charAt(0).toUpperCase() + text.slice(1) + (text.endsWith(".") ? "" : ".");
}

/**
 * A template tag that makes each value one segment of a path.
 * @param {TemplateStringsArray} fixed @param {...(string | number)} names
 */
export function path(fixed, ...names) {
  if (names.some(name => name === "." || name === "..")) throw new ApiError(400, "a browser cannot put a name of only dots in a URL");
  return String.raw(fixed, ...names.map(encodeURIComponent));
}

/** @param {string} method @param {string} target @param {Options & {body?: object, token?: string}} options */
async function request(method, target, { query = {}, signal, body, token }) {
  const url = new URL(target, document.baseURI);
  for (const [name, value] of Object.entries(query)) {
    if ((value ?? "") !== "") url.searchParams.set(name, String(value));
  }
  const wire = token ?? wireToken();
  const response = await fetch(url, {
    method,
    headers: { ...(wire && { Authorization: `Bearer ${wire}` }), ...(body && { "Content-Type": "application/json" }) },
    body: body && JSON.stringify(body),
    signal: AbortSignal.any([AbortSignal.timeout(timeoutMs), ...(signal ? [signal] : [])]),
    redirect: "error",
    referrerPolicy: "same-origin", // Under no-referrer, some browsers call the page's origin null.
  }).catch(() => {
    signal?.throwIfAborted();
    throw new ApiError(0, method === "GET" ? "the node does not answer" : "the node did not answer, so the change may have been made. Look before you try again");
  });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({}));
  if (response.status === 401 && !token && wire === wireToken()) rejectToken();
  const doubt = response.status === 504 && method !== "GET" ? ". The change may have been made: look before you try again" : "";
  throw new ApiError(response.status, (refusal.error ?? `the node answered with status ${response.status}`) + doubt);
}

/**
 * @template T
 * @param {string} target @param {Options & {token?: string}} [options] A token is tried in place of the session's.
 * @returns {Promise<T>}
 */
export const get = async (target, options = {}) => (await request("GET", target, options)).json();

/** @param {string} target @param {Options} options */
export const getText = async (target, options) => (await request("GET", target, options)).text();

/**
 * @template T
 * @param {string} target @param {object} body
 * @returns {Promise<T>}
 */
export const post = async (target, body) => (await request("POST", target, { body })).json();

/** @param {string} target */
export const remove = async target => void await request("DELETE", target, {});
