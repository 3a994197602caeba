// Turns the nodes' counters into rates, and keeps their last minutes for the charts.
import { getText, isStatus, path } from "./api.js";
import { parseMetrics, quantile } from "./prometheus.js";

export const sampleEveryMs = 2000;
export const historyMs = 300_000;
/** Over a longer pause, as in a hidden tab, an average would pass for a measurement. */
export const longestGapMs = 15_000;
export const mostNodes = 32;
/** One silent node must not hold up the figures of the others. */
const patienceMs = 4000;

const counters = {
  appendedBytes: "pico_appended_bytes_total",
  appendedRecords: "pico_appended_records_total",
  readBytes: "pico_read_bytes_total",
  kafkaRequests: "pico_kafka_requests_total",
  httpRequests: "pico_http_requests_total",
};
const latencyBuckets = "pico_append_duration_seconds_bucket";

/**
 * @typedef {ReturnType<typeof parseMetrics> & {atMs: number}} Scrape
 * @typedef {{rates: Record<string, number>, latency: Map<number, number>, unflushedBytes: number}} Interval
 * @typedef {Record<keyof typeof counters | "p50" | "p99" | "unflushedBytes", number | null>} Figures
 */

/** @type {Map<number, Scrape>} */
const lastScrapes = new Map();
/** @type {{atMs: number, nodes: Map<number, Interval>}[]} */
let samples = [];

/** Returns null across a pause, or a restart of the node. @param {Scrape | undefined} before @param {Scrape} now @returns {Interval | null} */
function between(before, now) {
  if (!before || now.atMs - before.atMs > longestGapMs || now.atMs <= before.atMs) return null;
  const rates = Object.fromEntries(Object.entries(counters).map(([figure, name]) =>
    [figure, ((now.totals.get(name) ?? 0) - (before.totals.get(name) ?? 0)) * 1000 / (now.atMs - before.atMs)]));
  const latency = new Map([...now.buckets.get(latencyBuckets) ?? []].map(([bound, seen]) =>
    [bound, seen - (before.buckets.get(latencyBuckets)?.get(bound) ?? 0)]));
  if ([...Object.values(rates), ...latency.values()].some(change => change < 0)) return null;
  return { rates, latency, unflushedBytes: now.totals.get("pico_wal_unflushed_bytes") ?? 0 };
}

/**
 * Adds a sample, and returns the nodes that did not answer.
 * @param {number[]} nodeIds @param {AbortSignal} signal
 */
export async function sample(nodeIds, signal) {
  /** @type {Map<number, Interval>} */
  const nodes = new Map();
  const silent = await Promise.all(nodeIds.slice(0, mostNodes).map(async id => {
    try {
      const text = await getText(path`admin/nodes/${id}/metrics`, { signal: AbortSignal.any([signal, AbortSignal.timeout(patienceMs)]) });
      const scrape = { ...parseMetrics(text), atMs: Date.now() }, interval = between(lastScrapes.get(id), scrape);
      lastScrapes.set(id, scrape);
      if (interval) nodes.set(id, interval);
      return [];
    } catch (error) {
      if (signal.aborted || isStatus(error, 401, 403)) throw error;
      return [id];
    }
  }));
  const atMs = Date.now();
  samples = samples.filter(kept => kept.atMs > atMs - historyMs);
  if (nodes.size > 0) samples.push({ atMs, nodes });
  return silent.flat();
}

/** @param {Interval[]} intervals @returns {Figures} */
function combine(intervals) {
  const latency = new Map();
  for (const [bound, seen] of intervals.flatMap(interval => [...interval.latency])) latency.set(bound, (latency.get(bound) ?? 0) + seen);
  /** @param {(interval: Interval) => number} part */
  const sum = part => intervals.length ? intervals.reduce((total, interval) => total + part(interval), 0) : null;
  return /** @type {Figures} */ ({
    ...Object.fromEntries(Object.keys(counters).map(figure => [figure, sum(interval => interval.rates[figure])])),
    unflushedBytes: sum(interval => interval.unflushedBytes), p50: quantile(0.5, latency), p99: quantile(0.99, latency),
  });
}

/** @param {Map<number, Interval>} nodes @param {number} [nodeId] */
const figuresOf = (nodes, nodeId) => combine([...nodes].filter(([id]) => id === (nodeId ?? id)).map(([, interval]) => interval));

/** The history of one node, or of all. @param {number} [nodeId] */
export const historyOf = nodeId => samples.map(({ atMs, nodes }) => ({ atMs, ...figuresOf(nodes, nodeId) }));

/** The current figures of one node, or of all. @param {number} [nodeId] */
export function latestOf(nodeId) {
  const last = samples.at(-1);
  return figuresOf(last && Date.now() - last.atMs < longestGapMs ? last.nodes : new Map(), nodeId);
}

export function forgetTraffic() {
  samples = [];
  lastScrapes.clear();
}
