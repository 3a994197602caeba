// One node.
import { get, path } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { bytes, count, counted, rate } from "../lib/format.js";
import { latestOf, sample, sampleEveryMs } from "../lib/traffic.js";
import { panel } from "../ui/panel.js";
import { notice } from "../ui/states.js";
import { trafficCharts } from "../ui/traffic_charts.js";
import { card, facts, heading, link, muted, stateBadge, tiles } from "../ui/widgets.js";

/** @typedef {import("../lib/types.js").ClusterNode} ClusterNode */

/** @param {string | null} address */
const listener = address => address ? h("code", {}, address) : muted("None");

/** @param {ClusterNode} node */
const listeners = node => card("Listeners and roles", facts([
  ["HTTP", listener(node.advertisedAddress)],
  ["Kafka", listener(node.kafkaAddress)],
  ["Admin", listener(node.adminAddress)],
  ["Runs maintenance", node.leaseHolder ? "Yes" : "No"],
  ["Serves this console", node.local ? "Yes" : "No"],
]));

/** @type {import("../lib/router.js").Page} */
export function nodePage({ name, signal }) {
  const charts = trafficCharts(signal, Number(name)), roles = h("div");
  const parts = h("div", { class: "stack", hidden: true }, charts.element, roles);
  const details = panel({
    signal, what: "this node", everyMs: sampleEveryMs,
    async load(signal) {
      /** @type {[ClusterNode, import("../lib/types.js").Listing<ClusterNode>]} */
      const [node, all] = await Promise.all([get(path`admin/nodes/${name}`, { signal }), get("admin/nodes", { signal })]);
      // The others are sampled too, so that the cluster's charts have no dip afterwards.
      const others = all.items.filter(other => other.state === "serving" && other.nodeId !== node.nodeId);
      const silent = await sample([node, ...others].map(each => each.nodeId), signal);
      charts.update();
      return { node, isSilent: silent.includes(node.nodeId), now: latestOf(node.nodeId) };
    },
    render({ node, isSilent, now }) {
      patch(roles, listeners(node));
      parts.hidden = false;
      return [
        isSilent && notice("The node's metrics could not be had."),
        tiles([
          ["State", stateBadge(node.state), `epoch ${node.nodeEpoch}`],
          ["Partitions", count(node.streamCount), `with ${counted(node.slots, "slot")}`],
          ["Records in", rate(now.appendedRecords), "over its partitions"],
          ["Only in the WAL", bytes(now.unflushedBytes), "durable, not yet packed"],
        ]),
      ];
    },
  });
  return [heading({ title: `Node ${name}`, trail: [link(["cluster"], "Cluster")] }), details.element, parts];
}
