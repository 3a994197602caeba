// Consumer groups, and how far behind they are.
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { lagColumns } from "../ui/lag.js";
import { pagedList } from "../ui/list.js";
import { scopeNotice, unaskedNotices } from "../ui/states.js";
import { heading, link, nodeLink, stateBadge } from "../ui/widgets.js";

/** @type {import("../lib/router.js").Page} */
export function groupsPage({ query, signal }) {
  const list = pagedList({
    signal, what: "groups", search: { label: "Search by the start of an id", query },
    whenEmpty: "A group appears when a Kafka consumer joins it or commits an offset.",
    async load({ search, cursor, limit, signal }) {
      /** @type {import("../lib/types.js").Listing<import("../lib/types.js").Group> & {unavailable: import("../lib/types.js").Unasked[]}} */
      const page = await get("admin/groups", { signal, query: { prefix: search, cursor, limit } });
      return { ...page, notes: () => unaskedNotices(page.unavailable, "groups") };
    },
    keyOf: group => group.group,
    columns: groups => [
      ["Group", group => link(["groups", group.group], group.group), "wide"],
      ["State", group => stateBadge(group.state)],
      ["Coordinator", group => nodeLink(group.coordinatorNodeId), "minor"],
      ["Members", group => count(group.memberCount), "number minor"],
      ["Partitions", group => count(group.partitionCount), "number minor"],
      ...lagColumns(groups),
    ],
  });
  return [
    heading({ title: "Groups", about: "Lag is how many offsets a group has still to commit." }),
    scopeNotice("consumerGroups", "the groups"),
    h("div", { class: "card" }, list.element),
  ];
}
