// Numbers and times as people read them.

/** What stands in for a number that is not known. */
export const unknown = "–";

const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, maximumFractionDigits: 2, roundingPriority: "lessPrecision" });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @typedef {(value: number | null | undefined) => string} Format */

/** @param {(value: number) => string} format @returns {Format} */
const ifKnown = format => value => value === null || value === undefined ? unknown : format(value);

export const count = ifKnown(value => whole.format(value));

export const bytes = ifKnown(value => {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let unit = 0;
  for (; value >= 1000 && unit < units.length - 1; unit++) value /= 1024;
  return `${(unit ? threeDigits : whole).format(value)} ${units[unit]}`;
});

export const byteRate = ifKnown(value => `${bytes(value)}/s`);

export const rate = ifKnown(value => `${compact.format(Math.round(value * 100) / 100)}/s`);

export const duration = ifKnown(seconds => seconds >= 1 ? `${threeDigits.format(seconds)} s` : `${threeDigits.format(seconds * 1000)} ms`);

/** @param {number} n @param {string} noun */
export const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** Local time to the millisecond, in the order in which it sorts. @param {number} ms */
export function instant(ms) {
  const local = new Date(ms - new Date(ms).getTimezoneOffset() * 60_000);
  return ms < 0 || Number.isNaN(local.getTime()) ? unknown : local.toISOString().replace("T", " ").slice(0, -1);
}

/** Local time to the minute. @param {number} ms */
export const minute = ms => instant(ms).replace(/:\d\d\.\d+$/, "");

/** @param {string} text @param {number} most */
export const cut = (text, most) => text.length > most ? `${text.slice(0, most).toWellFormed()}…` : text;
