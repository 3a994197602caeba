// What can be done to topics.
import { get, path, post, remove } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { go } from "../lib/router.js";
import { formDialog } from "../ui/dialog.js";
import { checkbox, field, input, select, sideBySide, textarea, wholeNumber } from "../ui/form.js";
import { toast, toastOnNextPage } from "../ui/toast.js";
import { name } from "../ui/widgets.js";

const dayMs = 86_400_000;

/** Reads a name=value to a line. @param {string} text @param {string} what @returns {[string, string][]} */
const pairsIn = (text, what) => text.split("\n").filter(line => line.trim()).map(line => {
  const at = line.indexOf("=");
  if (at < 1) throw new Error(`each line of the ${what} is name=value, and one is “${line}”`);
  return [line.slice(0, at).trim(), line.slice(at + 1).trim()];
});

export const createTopic = () => formDialog({
  title: "Create a topic", verb: "Create",
  content: [
    field("Name", input("name", { required: true, maxlength: 249, placeholder: "orders.eu" }), "Letters, digits, dots, underscores and hyphens."),
    sideBySide(
      field("Partitions", wholeNumber("partitions", { min: 1, max: 2 ** 31 - 1, value: 1, required: true })),
      field("Keep records", select("retention", [["", "As by default"], [dayMs, "For a day"], [7 * dayMs, "For a week"], [30 * dayMs, "For 30 days"], [-1, "For ever"]]))),
    checkbox("compact", "on", "Compact: keep the latest record of each key"),
    field("Other configs", textarea("configs", { placeholder: "pico.schema=orders-value" }), "One name=value to a line."),
  ],
  async act(form) {
    const retention = form.text("retention"), expires = Number(retention) > 0;
    const configs = {
      ...retention && { "retention.ms": retention },
      ...form.text("compact") && { "cleanup.policy": expires ? "compact,delete" : "compact" },
      ...Object.fromEntries(pairsIn(form.text("configs"), "configs")),
    };
    /** @type {import("../lib/types.js").Topic} */
    const topic = await post("admin/topics", { name: form.text("name").trim(), partitions: Number(form.text("partitions")), configs });
    toastOnNextPage(`Created ${topic.name}.`);
    go("topics", topic.stream);
  },
});

/** @param {import("../lib/types.js").Topic} topic */
export const deleteTopic = topic => formDialog({
  title: "Delete this topic?", verb: "Delete", destructive: true,
  content: [
    h("p", {}, "This deletes ", h("strong", {}, name(topic.stream)), ` and every record in its ${counted(topic.partitions, "partition")}. It cannot be undone.`),
    field("Type its path to confirm", input("path", { required: true })),
  ],
  async act(form) {
    if (form.text("path") !== topic.stream) throw new Error("that is not the topic's path, so nothing was deleted");
    await remove(path`admin/topics/${topic.stream}`);
    toastOnNextPage(`Deleted ${topic.stream}.`);
    go("topics");
  },
});

/**
 * @param {string} id @param {import("../lib/types.js").TopicDetail | null} topic
 * @param {number} partition The one to suggest. @param {(partition: number) => void} done
 */
export function appendRecord(id, topic, partition, done) {
  const subject = topic?.effectiveConfigs["pico.schema"];
  const value = textarea("value", { rows: 6, autofocus: true });
  formDialog({
    title: "Append a record", verb: "Append",
    content: [
      field("Value", value, subject ? `JSON that fits the schema ${subject}.` : "Text, up to 1 MiB."),
      sideBySide(
        field("Key", input("key", { placeholder: "None" })),
        field("Partition", wholeNumber("partition", { value: partition, max: topic && topic.partitions - 1, required: true }))),
      field("Headers", textarea("headers"), "One name=value to a line."),
    ],
    async act(form) {
      const chosen = Number(form.text("partition"));
      const headers = pairsIn(form.text("headers"), "headers").map(([name, value]) => ({ name, value }));
      /** @type {{startOffset: number}} */
      const stored = await post(path`admin/topics/${id}/partitions/${chosen}/records`, { records: [{ key: form.text("key") || null, headers, body: value.value }] });
      toast(`Appended at offset ${stored.startOffset} of partition ${chosen}.`);
      done(chosen);
    },
  });
}

/** @param {string} id @param {import("../lib/types.js").Partition} from @param {() => void} done */
export async function moveStream(id, { partition, ownerNodeId }, done) {
  /** @type {import("../lib/types.js").Listing<import("../lib/types.js").ClusterNode> | null} Null if the token may not list them. */
  const nodes = await get("admin/nodes").catch(() => null);
  const others = nodes?.items.filter(node => node.state === "serving" && node.nodeId !== ownerNodeId);
  if (others?.length === 0) return toast("No other node is serving, so there is nowhere to move it.");
  formDialog({
    title: `Move partition ${partition}`, verb: "Move",
    content: [
      h("p", {}, `Node ${ownerNodeId} owns it now. Clients follow it after a short pause.`),
      field("To node", others ? select("node", others.map(node => [node.nodeId, `Node ${node.nodeId}, with ${counted(node.streamCount, "partition")}`]))
        : wholeNumber("node", { required: true })),
    ],
    async act(form) {
      await post("admin/transfers", { topic: id, partition, toNode: Number(form.text("node")) });
      toast(`Partition ${partition} is moving to node ${form.text("node")}.`);
      done();
    },
  });
}
