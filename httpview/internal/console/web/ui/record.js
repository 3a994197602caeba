// Records: as rows of a table, and one in full.
import { h } from "../lib/dom.js";
import { bytes, count, cut, instant } from "../lib/format.js";
import { hex, hexDump, revealed, sizeOf, valueOf } from "../lib/values.js";
import { code } from "./code.js";
import { showDialog } from "./dialog.js";
import { table } from "./table.js";
import { badge, button, copyButton, facts, muted } from "./widgets.js";

const previewChars = 200, previewBytes = 24;
const mostChars = 65_536, mostBytes = 4096, mostHeaders = 100;

/** @typedef {import("../lib/values.js").Value} Value */
/** @typedef {ReturnType<typeof readRecord>} ShownRecord */

/** @param {import("../lib/types.js").StoredRecord} stored */
export function readRecord(stored) {
  const value = valueOf(stored.body, stored.body_b64);
  return { stored, value, key: valueOf(stored.key, stored.key_b64), size: value ? sizeOf(value) : 0 };
}

/** @param {Value} value @param {string} absent */
function preview(value, absent) {
  if (!value) return muted(absent);
  if ("text" in value) return value.text ? h("bdi", { class: "mono" }, revealed(cut(value.text, previewChars))) : muted("empty");
  return [badge("binary"), " ", h("span", { class: "mono" }, hex(value.bytes.subarray(0, previewBytes)), value.bytes.length > previewBytes && " …")];
}

/** @param {string} title @param {Value} value @param {string} absent */
function inFull(title, value, absent) {
  if (!value) return h("section", {}, h("h3", {}, title), muted(absent));
  const isText = "text" in value;
  const shown = code(title, isText ? cut(value.text, mostChars) : hexDump(value.bytes.subarray(0, mostBytes)));
  const isCut = isText ? value.text.length > mostChars : value.bytes.length > mostBytes;
  return h("section", {},
    h("div", { class: "row apart" }, h("h3", {}, title, " ", muted(bytes(sizeOf(value)))),
      h("div", { class: "row" }, isText && copyButton(value.text, shown), button("Download", () => download(value), { kind: "small", about: title.toLowerCase() }))),
    shown,
    isCut && h("small", {}, `Only the first ${isText ? `${count(mostChars)} characters` : bytes(mostBytes)} are shown. A download has all of it.`));
}

/** @param {NonNullable<Value>} value */
function download(value) {
  const href = URL.createObjectURL(new Blob(["text" in value ? value.text : value.bytes.slice()], { type: "application/octet-stream" }));
  h("a", { href, download: "text" in value ? "record.txt" : "record.bin" }).click();
  URL.revokeObjectURL(href);
}

/** @param {ShownRecord} record */
function showRecord({ stored, key, value }) {
  const headers = [
    ...Object.entries(stored.headers ?? {}).map(([name, text]) => ({ name, value: valueOf(text) })),
    ...Object.entries(stored.headers_b64 ?? {}).map(([name, base64]) => ({ name, value: valueOf(null, base64) })),
  ];
  showDialog(`Record ${stored.seq}`, [
    h("p", { class: "muted" }, `${instant(stored.timestamp)}, local time`),
    inFull("Key", key, "None"),
    inFull("Value", value, "Null: a tombstone"),
    headers.length > 0 && h("section", {}, h("h3", {}, "Headers"),
      facts(headers.slice(0, mostHeaders).map(header => [revealed(cut(header.name, previewChars)), preview(header.value, "")])),
      headers.length > mostHeaders && h("small", {}, `Only the first ${mostHeaders} of ${count(headers.length)} are shown.`)),
  ], "large");
}

/** @param {ShownRecord[]} records */
export const recordTable = records => table("records", [
  ["Offset", record => h("button", { type: "button", class: "opener mono", "aria-label": `Open record ${record.stored.seq}`, onclick: () => showRecord(record) }, record.stored.seq), "number"],
  ["Time", record => muted(instant(record.stored.timestamp)), "nowrap minor"],
  ["Key", record => preview(record.key, "none"), "key"],
  ["Value", record => preview(record.value, "tombstone"), "clipped"],
  ["Size", record => muted(bytes(record.size)), "number minor"],
], records, record => record.stored.seq);
