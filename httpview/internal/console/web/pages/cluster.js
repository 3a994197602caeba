// The cluster at a glance.
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { byteRate, bytes, count, counted, duration, rate } from "../lib/format.js";
import { can } from "../lib/session.js";
import { latestOf, mostNodes, sample, sampleEveryMs } from "../lib/traffic.js";
import { panel } from "../ui/panel.js";
import { empty, notice, unaskedNotices } from "../ui/states.js";
import { table } from "../ui/table.js";
import { trafficCharts } from "../ui/traffic_charts.js";
import { badge, bar, card, heading, link, muted, nodeLink, stateBadge, tiles } from "../ui/widgets.js";

/** @typedef {import("../lib/types.js").Cluster} Cluster */
/** @typedef {import("../lib/types.js").ClusterNode} ClusterNode */

const shownMoves = 10;

/** @param {Cluster} cluster @param {ClusterNode[]} nodes */
function summary(cluster, nodes) {
  const now = latestOf(), serving = nodes.filter(node => node.state === "serving").length;
  return [
    !cluster.caughtUp && notice("The metadata database does not answer. This is what the node last knew."),
    tiles([
      ["Nodes serving", can("node_read") ? `${serving} of ${nodes.length}` : count(null), cluster.rebalancing ? "rebalancing" : `cluster ${cluster.clusterId}`],
      ["Partitions", count(cluster.streamCount), cluster.pendingTransferCount ? `${count(cluster.pendingTransferCount)} on the move` : "including 64 for groups"],
      ["Stored", bytes(cluster.objectBytes), `in ${counted(cluster.objectCount, "object")}`],
      ["Records in", rate(now.appendedRecords), "over all nodes"],
      ["Only in the WAL", bytes(now.unflushedBytes), "durable, not yet packed"],
    ]),
    cluster.pendingTransferCount > 0 && card("Pending moves", table("pending moves", [
      ["Stream", move => move.stream ? link(["topics", move.stream], move.stream) : muted("Groups, or a hidden stream"), "wide"],
      ["Partition", move => move.partition, "number"],
      ["From", move => nodeLink(move.fromNode)],
      ["To", move => nodeLink(move.toNode)],
    ], cluster.pendingTransfers.slice(0, shownMoves), move => move.streamId)),
  ];
}

/** @param {ClusterNode[]} nodes */
const nodeTable = nodes => table("nodes", [
  ["Node", node => nodeLink(node.nodeId)],
  ["State", node => stateBadge(node.state)],
  ["Address", node => h("span", { class: "chips" }, muted(node.advertisedAddress), node.local && badge("this console"), node.leaseHolder && badge("maintenance")), "wide minor"],
  ["Partitions", node => count(node.streamCount), "number"],
  ["In", node => byteRate(latestOf(node.nodeId).appendedBytes), "number steady"],
  ["Out", node => byteRate(latestOf(node.nodeId).readBytes), "number steady minor"],
  ["Append p99", node => duration(latestOf(node.nodeId).p99), "number steady minor"],
], nodes, node => node.nodeId);

/**
 * @template {{stream: string, name: string | null}} T
 * @param {string} title @param {T[]} topics @param {(topic: T) => number} figure @param {import("../lib/format.js").Format} format @param {string} whenEmpty
 */
const ranking = (title, topics, figure, format, whenEmpty) => card(title, topics.length === 0 ? empty("Nothing to rank", whenEmpty) :
  h("ol", { class: "ranking" }, topics.map(topic => h("li", { "data-key": topic.stream },
    link(["topics", topic.stream], topic.stream), bar(figure(topic), figure(topics[0])), h("span", { class: "number" }, format(figure(topic)))))));

/** @param {import("../lib/types.js").Overview} overview */
const topTopics = ({ byRate, bySize, unavailable }) => [
  unaskedNotices(unavailable, "rates"),
  h("div", { class: "halves" },
    ranking("Busiest topics", byRate, topic => topic.bytesPerSecond, byteRate, "No topic has been written to lately."),
    ranking("Largest topics", bySize, topic => topic.storedBytes, bytes, "A topic counts once its records are packed into objects.")),
];

/** @type {import("../lib/router.js").Page} */
export function clusterPage({ signal }) {
  const charts = trafficCharts(signal);
  /** @param {AbortSignal} signal @returns {Promise<import("../lib/types.js").Listing<ClusterNode>>} */
  const listNodes = signal => get("admin/nodes", { signal });
  const head = panel({
    signal, what: "the cluster", everyMs: sampleEveryMs,
    load: signal => Promise.all([/** @type {Promise<Cluster>} */ (get("admin/cluster", { signal })), can("node_read") ? listNodes(signal) : null]),
    render: ([cluster, nodes]) => summary(cluster, nodes?.items ?? []),
  });
  if (!can("cluster_read", "node_read")) return [heading({ title: "Cluster" }), head.element]; // One refusal says it all.
  const nodes = panel({
    signal, what: "nodes and their charts", everyMs: sampleEveryMs,
    async load(signal) {
      const { items } = await listNodes(signal);
      const running = items.filter(node => !["stopped", "fenced"].includes(node.state)).map(node => node.nodeId);
      const silent = await sample(running, signal);
      charts.update();
      head.redraw();
      return { items, silent, tooMany: running.length > mostNodes };
    },
    render: ({ items, silent, tooMany }) => [
      silent.length > 0 && notice(`The charts lack node ${silent.join(", ")}, whose metrics could not be had.`),
      tooMany && notice(`The charts cover the first ${mostNodes} nodes.`),
      nodeTable(items),
    ],
  });
  const top = can("cluster_read") && panel({ signal, what: "the top topics", load: signal => get("admin/overview", { signal }), render: topTopics }).element;
  return [heading({ title: "Cluster" }), head.element, can("node_read") && charts.element, card("Nodes", nodes.element), top];
}
