// What the person who is signed in may see and do.
import { h } from "../lib/dom.js";
import { can, identity } from "../lib/session.js";
import { tokenFacts } from "../ui/scope.js";
import { notice } from "../ui/states.js";
import { table } from "../ui/table.js";
import { badge, card, heading, muted } from "../ui/widgets.js";

/** @type {[task: string, anyOf: string[]][]} */
const tasks = [
  ["See the cluster and its top topics", ["cluster_read"]],
  ["See nodes and charts", ["node_read"]],
  ["List and search topics", ["list", "stream_inspect"]],
  ["See partitions and configs", ["head", "stream_inspect"]],
  ["Read records", ["read"]],
  ["Append records", ["append"]],
  ["Create topics", ["create"]],
  ["Delete topics and groups, reset offsets", ["delete"]],
  ["Move streams", ["transfer_stream"]],
  ["List tokens", ["list_tokens"]],
  ["Issue tokens", ["issue_token"]],
  ["Revoke tokens", ["revoke_token"]],
];

/** @type {import("../lib/router.js").Page} */
export function accessPage() {
  const token = identity();
  if (!token) {
    return [heading({ title: "Your access" }), notice("This node asks for no token, so anyone who can reach it may do everything. Start it with --auth required to change that.")];
  }
  return [
    heading({ title: "Your access", about: "A right holds only for the streams, groups and token ids that the token names." }),
    h("div", { class: "halves" },
      card("Token", tokenFacts(token)),
      card("In the console", table("tasks", [
        ["Task", ([task]) => task],
        ["Needs", ([, ops]) => muted(ops.join(" or ")), "nowrap minor"],
        ["Allowed", ([, ops]) => can(...ops) ? badge("yes", "good") : badge("no")],
      ], tasks, ([task]) => task))),
  ];
}
