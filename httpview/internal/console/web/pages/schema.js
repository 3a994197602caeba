// One subject: its versions, and the text of one.
import { get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { address } from "../lib/router.js";
import { code } from "../ui/code.js";
import { panel } from "../ui/panel.js";
import { badge, card, copyButton, facts, heading, link, muted } from "../ui/widgets.js";

/** A subject has no more. */
const mostVersions = 1000;

/** @type {import("../lib/router.js").Page} */
export function schemaPage({ name: subject, query, signal }) {
  const content = panel({
    signal, what: "this subject", everyMs: 0,
    /** @returns {Promise<[import("../lib/types.js").Listing<import("../lib/types.js").Version>, import("../lib/types.js").Schema]>} */
    load: async signal => Promise.all([
      get(path`admin/schemas/${subject}/versions`, { signal, query: { limit: mostVersions } }),
      get(path`admin/schemas/${subject}/versions/${query.get("version") || "latest"}`, { signal }),
    ]),
    render([{ items }, schema]) {
      const text = code("Schema", schema.schema);
      return h("div", { class: "with-aside" },
        card("Versions", h("nav", { class: "versions", "aria-label": "Versions" }, items.toReversed().map(({ version, id }) =>
          h("a", { href: address(["schemas", subject], { version }), "aria-current": version === schema.version && "page" }, `Version ${version} `, muted(`id ${id}`))))),
        card(`Version ${schema.version}`, [
          facts([
            ["Format", badge(schema.format, "accent")],
            ["Schema id", schema.id],
            ["Compatibility", schema.compatibility],
            ["References", schema.references.length === 0 ? muted("None") : h("span", { class: "chips" }, schema.references.map(reference =>
              link(["schemas", reference.subject], reference.name, { version: reference.version })))],
          ]),
          text,
        ], copyButton(schema.schema, text)));
    },
  });
  return [heading({ title: subject, trail: [link(["schemas"], "Schemas")] }), content.element];
}
