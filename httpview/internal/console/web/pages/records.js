// A topic's records.
import { appendRecord } from "../actions/topics.js";
import { get, path } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { count, counted } from "../lib/format.js";
import { follow, isFiltered, pageRecords, readPage, tailRecords } from "../lib/records.js";
import { remember } from "../lib/router.js";
import { can, lacks } from "../lib/session.js";
import { checkbox, field, input, wholeNumber } from "../ui/form.js";
import { panel } from "../ui/panel.js";
import { readRecord, recordTable } from "../ui/record.js";
import { empty } from "../ui/states.js";
import { topicTabs } from "../ui/topic_tabs.js";
import { badge, button, heading, link, muted } from "../ui/widgets.js";

const tailEveryMs = 700;

/** @param {string | null} text */
const offsetIn = text => /^\d{1,16}$/.test(text ?? "") ? Number(text) : null;

/** @param {{records: import("../ui/record.js").ShownRecord[], skipped: number}} tail */
const tailView = ({ records, skipped }) => [
  h("div", { class: "pager" }, h("span", { class: "chips" }, badge([h("i", { class: "dot pulse" }), "live"], "good"),
    muted(`Newest first, up to ${tailRecords}.${skipped ? ` ${counted(skipped, "offset")} went by too fast to show.` : ""}`))),
  records.length ? recordTable(records) : empty("Waiting for records", "They appear here as they are committed."),
];

/** @param {import("../lib/types.js").RecordPage} page @param {boolean} filtered @param {(from: number | null) => void} jump */
function pageView({ items, next, fromOffset, nextOffset, startOffset, stableOffset }, filtered, jump) {
  const kind = "small", atStart = fromOffset <= startOffset;
  const range = (/** @type {number} */ from, /** @type {number} */ to) => `${count(from)} to ${count(to - 1)}`;
  if (startOffset === stableOffset) return empty("No records", "This partition is empty. Append a record, or start the live tail and wait for one.");
  return [
    h("nav", { class: "pager", "aria-label": "Pages of records" },
      muted(`${nextOffset > fromOffset ? `${filtered ? "Searched offsets" : "Offsets"} ${range(fromOffset, nextOffset)}. ` : ""}The partition has ${range(startOffset, stableOffset)}.`),
      button("Oldest", () => jump(startOffset), { kind, off: atStart }),
      !filtered && button("Previous", () => jump(Math.max(startOffset, fromOffset - pageRecords)), { kind, off: atStart }),
      button("Next", () => jump(nextOffset), { kind, off: next === null }),
      !filtered && button("Newest", () => jump(null), { kind })),
    items.length ? recordTable(items.map(readRecord))
      : empty(filtered ? "No records match" : "No records here", next === null ? "There are none from this offset to the end." : "There is more to look through on the next page."),
  ];
}

/** @type {import("../lib/router.js").Page} */
export function recordsPage({ name: id, query, signal }) {
  const fields = {
    partition: wholeNumber("partition", { value: offsetIn(query.get("partition")) ?? 0, required: true, onchange: () => { form.requestSubmit(); } }),
    from: wholeNumber("from", { value: offsetIn(query.get("from")) }),
    key: input("key", { value: query.get("key"), maxlength: 1024 }),
    contains: input("contains", { type: "search", value: query.get("contains"), maxlength: 1024, "aria-keyshortcuts": "/" }),
  };
  const tailSwitch = h("div"), actions = h("div", { class: "row" });
  const form = h("form", { class: "toolbar filters", onsubmit: (/** @type {Event} */ event) => (event.preventDefault(), apply()) },
    field("Partition", fields.partition), field("From offset", fields.from), field("Key is", fields.key), field("Value contains", fields.contains),
    h("button", {}, "Apply"),
    checkbox("decode", "on", "Decode", { checked: !query.has("raw"), onchange: apply }),
    tailSwitch);

  const readForm = () => ({
    topic: id, partition: Number(fields.partition.value), key: fields.key.value, contains: fields.contains.value, decode: new FormData(form).has("decode"),
  });
  let live = query.has("live"), from = offsetIn(fields.from.value), selection = readForm(), tail = follow(selection, readRecord);

  function apply() {
    from = offsetIn(fields.from.value);
    selection = readForm();
    tail = follow(selection, readRecord);
    const { partition, key, contains, decode } = selection;
    remember({ partition: partition || null, from: live ? null : from, key, contains, raw: decode ? null : 1, live: live ? 1 : null });
    showMode();
    records.reload();
  }

  /** @param {number | null} offset */
  function jump(offset) {
    fields.from.value = String(offset ?? "");
    apply();
  }

  function showMode() {
    fields.from.disabled = live;
    patch(tailSwitch, button(live ? "Stop tail" : "Live tail", () => {
      live = !live;
      jump(null);
    }, { kind: live ? "" : "primary", icon: live ? "pause" : "play" }));
  }

  /** @param {import("../lib/types.js").TopicDetail | null} topic Null while it is not known, which a token may have to live with. */
  function showTopic(topic) {
    const appended = (/** @type {number} */ partition) => {
      if (live && partition === selection.partition) return;
      fields.partition.value = String(partition);
      jump(null);
    };
    patch(actions, button("Append record", () => appendRecord(id, topic, selection.partition, appended),
      { icon: "plus", refusal: topic ? lacks("append", "streams", topic.stream) : lacks("append") }));
    if (topic) fields.partition.max = String(topic.partitions - 1);
  }

  const records = panel({
    signal, what: "these records", everyMs: () => live ? tailEveryMs : 0,
    load: async signal => live ? tail(signal) : readPage(selection, from, signal),
    render: data => "records" in data ? tailView(data) : pageView(data, isFiltered(selection), jump),
  });
  showMode();
  showTopic(null);
  // The records say what is wrong with a topic that cannot be described.
  if (can("head", "stream_inspect")) (async () => showTopic(await get(path`admin/topics/${id}`, { signal })))().catch(() => {});

  return [heading({ title: id, trail: [link(["topics"], "Topics")], actions }), topicTabs(id, "Records"), h("div", { class: "card records" }, form, records.element)];
}
