// Repeats work while someone can see it.

/** @param {AbortSignal} signal @param {number} ms */
const pause = (signal, ms) => new Promise(resolve => {
  const end = () => {
    clearTimeout(timer);
    signal.removeEventListener("abort", end);
    resolve(undefined);
  };
  const timer = setTimeout(end, ms);
  signal.addEventListener("abort", end);
});

/** @param {AbortSignal} signal */
const shown = signal => new Promise(resolve => document.addEventListener("visibilitychange", resolve, { once: true, signal }));

/**
 * Runs step now, and again everyMs after each run, until it returns false. Runs never overlap.
 * @param {AbortSignal} signal @param {number} everyMs @param {() => Promise<boolean>} step
 */
export async function poll(signal, everyMs, step) {
  for (;;) {
    while (document.hidden) await shown(signal);
    if (signal.aborted || !await step()) return;
    await pause(signal, everyMs);
  }
}
