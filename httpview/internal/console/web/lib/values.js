// Keys, values and headers, which may be any bytes.

/** @typedef {{text: string} | {bytes: Uint8Array} | null} Value Null is absent, or a tombstone. */

const controls = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f]/;
/** These would reorder or hide the text around them. */
const deceptive = /[\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]/g;

/** Takes a field and its base64 twin. UTF-8 with control characters is binary too. @param {string | null} [text] @param {string} [base64] @returns {Value} */
export function valueOf(text, base64) {
  if (base64 !== undefined) return { bytes: Uint8Array.from(atob(base64), char => char.charCodeAt(0)) };
  if (text === undefined || text === null) return null;
  return controls.test(text) ? { bytes: new TextEncoder().encode(text) } : { text };
}

/** @param {NonNullable<Value>} value */
export const sizeOf = value => "text" in value ? new Blob([value.text]).size : value.bytes.length;

/** @param {string} text */
export const revealed = text => text.replace(deceptive, char => `\\u${char.charCodeAt(0).toString(16)}`);

/** @param {Uint8Array} bytes */
export const hex = bytes => Array.from(bytes, byte => byte.toString(16).padStart(2, "0")).join(" ");

/** @param {Uint8Array} bytes */
export function hexDump(bytes) {
  const lines = [];
  for (let at = 0; at < bytes.length; at += 16) {
    const row = bytes.subarray(at, at + 16);
    const letters = String.fromCharCode(...row.map(byte => byte >= 0x20 && byte < 0x7f ? byte : 0x2e));
    lines.push(`${at.toString(16).padStart(6, "0")}  ${hex(row).padEnd(47)}  ${letters}`);
  }
  return lines.join("\n");
}
