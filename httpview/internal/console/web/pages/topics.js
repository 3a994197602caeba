// Topics and streams, which are the same thing under two names.
import { createTopic } from "../actions/topics.js";
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, count } from "../lib/format.js";
import { go } from "../lib/router.js";
import { can, lacks } from "../lib/session.js";
import { field, input } from "../ui/form.js";
import { pagedList } from "../ui/list.js";
import { notice, scopeNotice } from "../ui/states.js";
import { button, card, heading, link, muted, name } from "../ui/widgets.js";

/** @typedef {import("../lib/types.js").Topic} Topic */

/** The node looks at 100,000 streams for each. */
const mostSearchCalls = 20;

/** Asks until it has a page of matches. A stream with just that name comes first. @param {import("../ui/list.js").PageRequest} request */
async function search({ search, cursor, limit, signal }) {
  /** @type {Topic[]} */
  const found = [];
  /** @type {string | null} */
  let next = cursor;
  let exact = null, scanned = 0;
  for (let calls = 0; next !== null && found.length < limit && calls < mostSearchCalls; calls++) {
    /** @type {import("../lib/types.js").SearchPage} */
    const page = await get("admin/search", { signal, query: { search, cursor: next, limit: limit - found.length } });
    found.push(...page.items);
    exact ??= page.exact;
    scanned += page.scanned;
    next = page.next;
  }
  const first = exact, stoppedEarly = next !== null && found.length < limit;
  return {
    items: first ? [first, ...found.filter(topic => topic.id !== first.id)] : found, next,
    notes: () => stoppedEarly && notice(`The search has looked through ${count(scanned)} streams. The next page goes on from there.`),
  };
}

/** For a token that may use streams, but not list them. */
function opener() {
  const stream = input("stream", { required: true, maxlength: 1024 });
  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    go("topics", stream.value.trim(), ...can("head") ? [] : ["records"]);
  }
  return card("Open a topic", [
    h("p", { class: "inset muted" }, "This token may not list topics, since it lacks the right “list”. It can still open those that it names."),
    h("form", { class: "toolbar", onsubmit }, field("Path or Kafka name", stream), h("button", {}, "Open")),
  ]);
}

/** @param {URLSearchParams} query @param {AbortSignal} signal */
function topicList(query, signal) {
  const list = pagedList({
    signal, what: "topics", everyMs: 10_000, whenEmpty: "Create one here, produce to it over Kafka, or PUT a stream over HTTP.",
    search: { label: "Search by path or Kafka name", query },
    /** @returns {Promise<import("../lib/types.js").Listing<Topic>>} */
    load: request => request.search ? search(request) : get("admin/topics", { signal: request.signal, query: { cursor: request.cursor, limit: request.limit } }),
    keyOf: topic => topic.id,
    columns: () => [
      ["Stream", topic => link(["topics", topic.stream], topic.stream), "wide"],
      ["Kafka name", topic => topic.name ? name(topic.name) : muted("HTTP only"), "minor"],
      ["Content type", topic => muted(topic.contentType), "minor"],
      ["Partitions", topic => count(topic.partitions), "number"],
      ["Stored", topic => bytes(topic.storedBytes), "number"],
    ],
  });
  return h("div", { class: "card" }, list.element);
}

/** @type {import("../lib/router.js").Page} */
export function topicsPage({ query, signal }) {
  return [
    heading({
      title: "Topics", about: "Each is a stream over HTTP, and a topic over Kafka if it has a name there.",
      actions: button("Create topic", createTopic, { kind: "primary", icon: "plus", refusal: lacks("create") }),
    }),
    !can("stream_inspect", "transfer_stream") && scopeNotice("streams", "the streams"),
    can("list", "stream_inspect") ? topicList(query, signal) : opener(),
  ];
}
