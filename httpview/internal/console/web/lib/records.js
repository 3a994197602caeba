// Reads a partition: a page at a time, or as it grows.
import { get, isStatus, path } from "./api.js";

export const pageRecords = 25;
export const tailRecords = 200;
/** The node looks through 16 MiB for each. */
const mostFilterCalls = 8;
/** How far a filtered tail may fall behind before it skips. */
const filteredTailOffsets = 20_000;
const mostTailChars = 16 << 20;

/**
 * @typedef {{topic: string, partition: number, key: string, contains: string, decode: boolean}} Selection
 * @typedef {import("./types.js").RecordPage} RecordPage
 */

/** @param {Selection} selection */
export const isFiltered = ({ key, contains }) => key !== "" || contains !== "";

/**
 * @param {Selection} selection @param {{from?: number | null, last?: number, limit: number}} range @param {AbortSignal} signal
 * @returns {Promise<RecordPage>}
 */
const read = ({ topic, partition, key, contains, decode }, range, signal) =>
  get(path`admin/topics/${topic}/partitions/${partition}/records`, { signal, query: { key, contains, decode: decode ? "json" : null, ...range } });

/**
 * @param {Selection} selection
 * @param {number | null} from Null is the newest records or, with a filter, the oldest. An offset outside the partition goes to its nearer end.
 * @param {AbortSignal} signal
 * @returns {Promise<RecordPage>}
 */
export async function readPage(selection, from, signal) {
  const last = from === null && !isFiltered(selection) ? pageRecords : Number.MAX_SAFE_INTEGER;
  let page = await read(selection, { from, last, limit: pageRecords }, signal).catch(error => {
    if (!isStatus(error, 400) || from === null) throw error;
    return read(selection, { last: pageRecords, limit: pageRecords }, signal);
  });
  for (let calls = 1; page.next !== null && page.items.length < pageRecords && calls < mostFilterCalls; calls++) {
    const more = await read(selection, { from: page.nextOffset, limit: pageRecords - page.items.length }, signal);
    page = { ...more, fromOffset: page.fromOffset, items: [...page.items, ...more.items] };
  }
  return page;
}

/**
 * Returns a function that fetches what is new, and gives the latest records, newest first.
 * It skips what it could not show anyway, so a busy partition costs no more than a calm one.
 * @template T
 * @param {Selection} selection @param {(record: import("./types.js").StoredRecord) => T} prepare
 */
export function follow(selection, prepare) {
  /** @type {{record: T, chars: number}[]} */
  let kept = [];
  /** @type {number | null} */
  let from = null;
  let skipped = 0;
  return async (/** @type {AbortSignal} */ signal) => {
    const last = from === null ? pageRecords : isFiltered(selection) ? filteredTailOffsets : tailRecords;
    const page = await read(selection, { from, last, limit: tailRecords }, signal).catch(error => {
      if (isStatus(error, 400, 404)) [from, kept] = [null, []]; // A topic that is made again has new offsets.
      throw error;
    });
    skipped += page.fromOffset - (from ?? page.fromOffset);
    from = page.nextOffset;
    const fresh = page.items.map(record => ({ record: prepare(record), chars: JSON.stringify(record).length }));
    let room = mostTailChars;
    kept = [...fresh.reverse(), ...kept].slice(0, tailRecords).filter(({ chars }, i) => (room -= chars) >= 0 || i === 0);
    return { records: kept.map(({ record }) => record), skipped };
  };
}
