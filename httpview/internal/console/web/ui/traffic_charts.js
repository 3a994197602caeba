// The charts of a cluster, or of one node.
import { h } from "../lib/dom.js";
import { byteRate, duration, rate } from "../lib/format.js";
import { historyOf } from "../lib/traffic.js";
import { chart } from "./chart.js";

/** @param {AbortSignal} signal @param {number} [nodeId] */
export function trafficCharts(signal, nodeId) {
  const charts = [
    chart({ signal, title: "Throughput", series: [["appendedBytes", "In"], ["readBytes", "Out"]], format: byteRate, least: 4096, base: 1024 }),
    chart({ signal, title: "Append latency", series: [["p50", "Median"], ["p99", "p99"]], format: duration, least: 0.004, whenIdle: "No appends" }),
    chart({ signal, title: "Requests", series: [["kafkaRequests", "Kafka"], ["httpRequests", "HTTP"]], format: rate, least: 4 }),
  ];
  return {
    element: h("div", { class: "charts" }, charts.map(each => each.element)),
    update() {
      const history = historyOf(nodeId);
      for (const each of charts) each.show(history);
    },
  };
}
