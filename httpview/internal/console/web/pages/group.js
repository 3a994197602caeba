// One group: its offsets and its members.
import { deleteGroup, resetOffsets } from "../actions/groups.js";
import { get, path } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { count, counted, cut } from "../lib/format.js";
import { lacks } from "../lib/session.js";
import { lagColumns } from "../ui/lag.js";
import { pagedList } from "../ui/list.js";
import { panel } from "../ui/panel.js";
import { button, card, heading, link, muted, name, nodeLink, stateBadge, tiles } from "../ui/widgets.js";

/** @typedef {import("../lib/types.js").Member} Member */
/** @typedef {import("../lib/types.js").Offset} Offset */

const everyMs = 3000;
const mostAssignmentChars = 300;

/** @param {Member} member */
function assignment(member) {
  const text = Object.entries(member.assignment ?? {}).map(([topic, partitions]) => `${topic}: ${partitions.join(", ")}`).join("; ");
  return text ? name(cut(text, mostAssignmentChars)) : muted("None");
}

/** @type {import("../lib/router.js").Page} */
export function groupPage({ name: id, signal }) {
  /** @type {string[]} Those on the page of offsets, for the form to suggest. */
  let topics = [];
  const offsets = pagedList({
    signal, what: "offsets", everyMs, whenEmpty: "The group has committed none in a topic that you may see.",
    async load({ cursor, limit, signal }) {
      /** @type {import("../lib/types.js").Listing<Offset>} */
      const page = await get(path`admin/groups/${id}/offsets`, { signal, query: { cursor, limit } });
      topics = [...new Set(page.items.map(offset => offset.topic))];
      return page;
    },
    keyOf: offset => `${offset.topic}:${offset.partition}`,
    columns: items => [
      ["Topic", offset => link(["topics", offset.topic], offset.topic), "wide"],
      ["Partition", offset => offset.partition, "number"],
      ["Committed", ({ topic, partition, offset }) => offset < 0 ? muted("None") : link(["topics", topic, "records"], count(offset), { partition, from: offset }), "number"],
      ["End", offset => count(offset.endOffset), "number minor"],
      ...lagColumns(items),
    ],
  });
  const members = pagedList({
    signal, what: "members", everyMs, whenEmpty: "No consumer is running in this group.",
    /** @returns {Promise<import("../lib/types.js").Listing<Member>>} */
    load: async ({ cursor, limit, signal }) => get(path`admin/groups/${id}/members`, { signal, query: { cursor, limit } }),
    keyOf: member => member.memberId,
    columns: () => [
      ["Client", member => name(member.clientId)],
      ["Host", member => muted(member.clientHost), "nowrap"],
      ["Member", member => muted(name(member.instanceId ?? member.memberId)), "minor"],
      ["Assignment", assignment],
    ],
  });
  const actions = h("div", { class: "row" });
  const parts = h("div", { class: "stack", hidden: true }, card("Offsets", offsets.element), card("Members", members.element));
  const head = panel({
    signal, what: "this group", everyMs,
    /** @returns {Promise<import("../lib/types.js").Group>} */
    load: async signal => get(path`admin/groups/${id}`, { signal }),
    render(group) {
      const refusal = lacks("delete", "consumerGroups", id) || (group.memberCount ? "Stop the group's consumers first." : "");
      patch(actions, [
        button("Reset offsets", () => resetOffsets(id, topics, () => (head.reload(), offsets.reload())), { refusal }),
        button("Delete group", () => deleteGroup(id), { kind: "danger", refusal }),
      ]);
      parts.hidden = false;
      return tiles([
        ["State", stateBadge(group.state), `${group.type} protocol`],
        ["Lag", count(group.lag), group.unavailable ?? `over ${counted(group.partitionCount, "partition")}`],
        ["Members", count(group.memberCount), group.protocol && ["assigned by ", name(group.protocol)]],
        ["Coordinator", nodeLink(group.coordinatorNodeId)],
      ]);
    },
  });
  return [heading({ title: id, trail: [link(["groups"], "Groups")], actions }), head.element, parts];
}
