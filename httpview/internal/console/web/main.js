// Starts the console: finds out who is there, and shows the page that the address names.
import { get, isStatus } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { currentAddress, matchRoute } from "./lib/router.js";
import { can, forgetToken, onRejection, setIdentity, wireToken } from "./lib/session.js";
import { accessPage } from "./pages/access.js";
import { clusterPage } from "./pages/cluster.js";
import { groupPage } from "./pages/group.js";
import { groupsPage } from "./pages/groups.js";
import { nodePage } from "./pages/node.js";
import { recordsPage } from "./pages/records.js";
import { schemaPage } from "./pages/schema.js";
import { schemasPage } from "./pages/schemas.js";
import { signInPage } from "./pages/sign_in.js";
import { tokensPage } from "./pages/tokens.js";
import { topicPage } from "./pages/topic.js";
import { topicsPage } from "./pages/topics.js";
import { closeDialogs } from "./ui/dialog.js";
import { createShell } from "./ui/shell.js";
import { failure } from "./ui/states.js";
import { clearToast } from "./ui/toast.js";
import { heading } from "./ui/widgets.js";

/** @type {Record<string, import("./lib/router.js").Page>} */
const routes = {
  "cluster": clusterPage,
  "cluster/*": nodePage,
  "topics": topicsPage,
  "topics/*": topicPage,
  "topics/*/records": recordsPage,
  "groups": groupsPage,
  "groups/*": groupPage,
  "schemas": schemasPage,
  "schemas/*": schemaPage,
  "tokens": tokensPage,
  "access": accessPage,
};

const app = /** @type {HTMLElement} */ (document.getElementById("app"));
/** @type {ReturnType<typeof createShell> | null} Null until someone is signed in. */
let shell = null;
let visit = new AbortController();

function leavePage() {
  visit.abort();
  visit = new AbortController();
  closeDialogs();
  clearToast();
}

function showPage() {
  if (!shell) return;
  leavePage();
  if (currentAddress().parts.length === 0) history.replaceState(null, "", can("cluster_read") ? "#/cluster" : "#/topics");
  const { parts, query } = currentAddress();
  const found = matchRoute(routes, parts);
  shell.show(parts[0], found ? found.page({ name: found.name, query, signal: visit.signal }) : [
    heading({ title: "No such page" }),
    h("p", {}, "The address names nothing in the console. ", h("a", { href: "#/" }, "Go to the start.")),
  ]);
}

/** @param {string} [why] */
function signOut(why) {
  leavePage();
  forgetToken();
  shell = null;
  app.replaceChildren(signInPage(start, why));
  app.querySelector("input")?.focus();
}

async function start() {
  try {
    /** @type {{token: import("./lib/types.js").Token | null}} */
    const { token } = await get("admin/whoami");
    setIdentity(token);
    shell = createShell(() => signOut());
    app.replaceChildren(shell.element);
    showPage();
  } catch (error) {
    if (!isStatus(error, 401)) app.replaceChildren(h("main", { class: "gate" }, failure(error, "the console", start)));
  }
}

onRejection(() => signOut(wireToken() ? "The token is no longer accepted. It may have expired or been revoked." : undefined));
addEventListener("hashchange", showPage);
start();
