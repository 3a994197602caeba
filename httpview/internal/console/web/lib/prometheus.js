// Reads Prometheus's text format, as far as the charts need it.

/**
 * Sums each family over its labels. A histogram's buckets are kept apart by their bounds.
 * The admin listener's series are left out, or the console would chart its own polling.
 * @param {string} text
 */
export function parseMetrics(text) {
  /** @type {Map<string, number>} */
  const totals = new Map();
  /** @type {Map<string, Map<number, number>>} */
  const buckets = new Map();
  for (const [, name, labels = "", figure] of text.matchAll(/^(pico_\w+)(?:\{(.*)\})? (\S+)/gm)) {
    if (labels.includes('listener="admin"')) continue;
    const bound = labels.match(/(?:^|,)le="([^"]+)"/)?.[1];
    if (bound === undefined) {
      totals.set(name, (totals.get(name) ?? 0) + Number(figure));
      continue;
    }
    const histogram = buckets.get(name) ?? new Map(), le = bound === "+Inf" ? Infinity : Number(bound);
    buckets.set(name, histogram.set(le, (histogram.get(le) ?? 0) + Number(figure)));
  }
  return { totals, buckets };
}

/**
 * Interpolates within a bucket, as Prometheus does. It is null if nothing was observed.
 * @param {number} q @param {Map<number, number>} histogram Cumulative counts by upper bound.
 */
export function quantile(q, histogram) {
  const rank = q * (histogram.get(Infinity) ?? 0);
  let lower = 0, below = 0;
  for (const [bound, seen] of [...histogram].sort(([a], [b]) => a - b)) {
    if (rank > 0 && seen >= rank) return bound === Infinity ? lower : lower + (bound - lower) * (rank - below) / (seen - below);
    [lower, below] = [bound, seen];
  }
  return null;
}
