// The subjects of the schema registry.
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { can } from "../lib/session.js";
import { pagedList } from "../ui/list.js";
import { scopeNotice } from "../ui/states.js";
import { badge, heading, link, muted } from "../ui/widgets.js";

/** @type {import("../lib/router.js").Page} */
export function schemasPage({ query, signal }) {
  const list = pagedList({
    signal, what: "subjects", everyMs: 10_000, search: { label: "Search subjects", query },
    whenEmpty: "Register a schema with “picokafka schema put”, or with a Kafka serializer.",
    /** @returns {Promise<import("../lib/types.js").Listing<import("../lib/types.js").Subject>>} */
    load: ({ signal, ...query }) => get("admin/schemas", { signal, query }),
    keyOf: ({ subject }) => subject,
    columns: () => [
      ["Subject", ({ subject }) => link(["schemas", subject], subject), "wide"],
      ["Format", ({ latest }) => badge(latest.format, "accent")],
      ["Compatibility", ({ compatibility }) => muted(compatibility), "minor"],
      ["Versions", ({ versionCount }) => count(versionCount), "number"],
      ["Latest id", ({ latest }) => latest.id, "number minor"],
    ],
  });
  return [
    heading({ title: "Schemas", about: "Each subject is a history of Avro, JSON or Protobuf schemas." }),
    !can("stream_inspect", "transfer_stream") && scopeNotice("streams", "the subjects of"),
    h("div", { class: "card" }, list.element),
  ];
}
