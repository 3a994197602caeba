// One topic: its partitions and its configs.
import { appendRecord, deleteTopic, moveStream } from "../actions/topics.js";
import { get, path } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { bytes, count } from "../lib/format.js";
import { lacks } from "../lib/session.js";
import { pagedList } from "../ui/list.js";
import { panel } from "../ui/panel.js";
import { topicTabs } from "../ui/topic_tabs.js";
import { badge, button, card, facts, heading, link, muted, name, nodeLink, tiles } from "../ui/widgets.js";

/** @typedef {import("../lib/types.js").TopicDetail} TopicDetail */
/** @typedef {import("../lib/types.js").Partition} Partition */

/** @param {TopicDetail} topic */
function summary(topic) {
  const subject = topic.effectiveConfigs["pico.schema"], validates = topic.effectiveConfigs["pico.schema.validate"] === "true";
  return tiles([
    ["Kafka name", topic.name ? name(topic.name) : muted("None"), [name(topic.stream), " over HTTP"]],
    ["Partitions", count(topic.partitions), topic.contentType],
    ["Stored", bytes(topic.storedBytes), "in objects, without the WAL"],
    ["Schema", subject ? link(["schemas", subject], subject) : muted("None"), validates ? "records are validated" : "records are not validated"],
  ]);
}

/** @param {TopicDetail} topic */
function configs({ configs: set, effectiveConfigs: all }) {
  const list = (/** @type {string[]} */ names) => facts(names.map(config => [config, all[config] ? h("code", {}, all[config]) : muted("empty")]));
  const own = Object.keys(set), defaults = Object.keys(all).filter(config => !own.includes(config));
  return card("Configs", [
    own.length ? list(own) : h("p", { class: "inset muted" }, "Every config has its default."),
    h("details", {}, h("summary", {}, `${defaults.length} defaults`), list(defaults)),
  ]);
}

/** @param {Partition} partition */
const owner = partition => h("span", { class: "chips" }, nodeLink(partition.ownerNodeId),
  partition.pendingTransfer && badge(`moving to node ${partition.pendingTransfer.toNode}`, "warn"),
  partition.unavailable && [badge("unavailable", "bad"), muted(partition.unavailable)]);

/** @type {import("../lib/router.js").Page} */
export function topicPage({ name: id, signal }) {
  const actions = h("div", { class: "row" }), settings = h("div");
  /** @type {ReturnType<typeof pagedList>} */
  const partitions = pagedList({
    signal, what: "partitions", everyMs: 2000, whenEmpty: "",
    /** @returns {Promise<import("../lib/types.js").Listing<Partition>>} */
    load: async ({ cursor, limit, signal }) => get(path`admin/topics/${id}/partitions`, { signal, query: { cursor, limit } }),
    keyOf: partition => partition.partition,
    columns: () => [
      ["Partition", ({ partition }) => link(["topics", id, "records"], `Partition ${partition}`, { partition }), "nowrap"],
      ["Owner", owner, "wide"],
      ["First offset", partition => count(partition.startOffset), "number minor"],
      ["Next offset", partition => count(partition.endOffset), "number"],
      ["Stored", partition => bytes(partition.storedBytes), "number minor"],
      ["Actions", partition => button("Move", () => moveStream(id, partition, partitions.reload),
        { kind: "small", about: `partition ${partition.partition}`, refusal: lacks("transfer_stream") }), "bare number"],
    ],
  });
  // Until the topic is known, its parts would only repeat why it is not.
  const parts = h("div", { class: "stack", hidden: true }, card("Partitions", partitions.element), settings);
  const head = panel({
    signal, what: "this topic's partitions and configs",
    /** @returns {Promise<TopicDetail>} */
    load: async signal => get(path`admin/topics/${id}`, { signal }),
    render(topic) {
      patch(actions, [
        button("Append record", () => appendRecord(id, topic, 0, partitions.reload), { icon: "plus", refusal: lacks("append", "streams", topic.stream) }),
        button("Delete topic", () => deleteTopic(topic), { kind: "danger", refusal: lacks("delete", "streams", topic.stream) }),
      ]);
      patch(settings, configs(topic));
      parts.hidden = false;
      return summary(topic);
    },
  });
  return [heading({ title: id, trail: [link(["topics"], "Topics")], actions }), topicTabs(id, "Overview"), head.element, parts];
}
