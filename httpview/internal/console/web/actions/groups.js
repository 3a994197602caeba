// What can be done to groups.
import { path, post, remove } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { go } from "../lib/router.js";
import { formDialog } from "../ui/dialog.js";
import { field, input, select, sideBySide, wholeNumber } from "../ui/form.js";
import { notice } from "../ui/states.js";
import { toast, toastOnNextPage } from "../ui/toast.js";
import { name } from "../ui/widgets.js";

/** @param {string} text */
function partitionsIn(text) {
  const parts = text.split(/[\s,]+/).filter(Boolean);
  if (parts.some(part => !/^\d{1,9}$/.test(part))) throw new Error("partitions are numbers with commas between them, such as 0, 2");
  return parts.length ? parts.map(Number) : undefined;
}

/** @param {string} group @param {string[]} topics To suggest. @param {() => void} done */
export function resetOffsets(group, topics, done) {
  const offset = wholeNumber("offset", { required: true }), time = input("time", { type: "datetime-local", step: 1, required: true });
  const target = select("to", [["earliest", "The oldest record"], ["latest", "The end"], ["offset", "An offset"], ["time", "A time"]], { onchange: showTarget });
  const extras = [{ control: offset, row: field("Offset", offset) }, { control: time, row: field("Local time", time) }];
  function showTarget() {
    for (const { control, row } of extras) row.hidden = control.disabled = control.name !== target.value;
  }
  showTarget();
  formDialog({
    title: "Reset offsets?", verb: "Reset", destructive: true,
    content: [
      sideBySide(
        field("Topic", input("topic", { value: topics[0], list: "group-topics", required: true, maxlength: 249 })),
        field("Partitions", input("partitions", { placeholder: "All" }))),
      h("datalist", { id: "group-topics" }, topics.map(value => h("option", { value }))),
      sideBySide(field("Move to", target), extras.map(({ row }) => row)),
      notice(["The consumers of ", name(group), " will skip records, or read them again. The present offsets are not kept."]),
    ],
    async act(form) {
      const to = target.value === "time" ? new Date(time.value).toISOString() : target.value === "offset" ? offset.valueAsNumber : target.value;
      /** @type {import("../lib/types.js").Listing<import("../lib/types.js").Offset>} */
      const { items } = await post(path`admin/groups/${group}/offsets/reset`, { topic: form.text("topic").trim(), to, partitions: partitionsIn(form.text("partitions")) });
      toast(`Reset ${counted(items.length, "offset")}.`);
      done();
    },
  });
}

/** @param {string} group */
export const deleteGroup = group => formDialog({
  title: "Delete this group?", verb: "Delete", destructive: true,
  content: h("p", {}, "This deletes ", h("strong", {}, name(group)), " and its committed offsets. It cannot be undone."),
  async act() {
    await remove(path`admin/groups/${group}`);
    toastOnNextPage(`Deleted ${group}.`);
    go("groups");
  },
});
