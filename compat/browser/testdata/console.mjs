// Works the console as a person would: by what its controls are called. Each line of input is
// [action, ...arguments] in JSON, and gets a line of output: {"result": "..."} or {"error": "..."}.
// Any action fails once the page has thrown, broken its policy, or sent a token where it must not.
import { readFile } from "node:fs/promises";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const browser = await chromium.launch({
  executablePath: process.argv[1],
  args: ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
});
const wide = { width: 1360, height: 860 };
const context = await browser.newContext({ viewport: wide, colorScheme: "light", reducedMotion: "reduce" });
context.setDefaultTimeout(30_000);
const page = await context.newPage(), faults = [];
let origin = "", calls = 0;

page.on("pageerror", error => faults.push(error.stack));
page.on("dialog", dialog => faults.push(`a dialog: ${dialog.message()}`) && dialog.dismiss());
// Chromium reports violations of the policy here. It also reports the API's refusals and a node that is down, which the console handles.
page.on("console", message => {
  const handled = message.text().startsWith("Failed to load resource") && (message.location().url.includes("/admin/") || message.text().includes("ERR_CONNECTION"));
  if (message.type() === "error" && !handled) faults.push(message.text());
});
page.on("request", request => {
  const token = request.headers().authorization?.replace("Bearer ", "");
  if (!request.url().startsWith(`${origin}/`) || token && (request.url() + page.url()).includes(token)) faults.push(`a request for ${request.url()}`);
  calls++;
});
// Headless tabs are never hidden.
await page.addInitScript(() => Object.defineProperty(document, "hidden", { get: () => window.isHidden ?? false }));

/** An open dialog, which is all that a person can then use. */
const front = async () => await page.locator("dialog[open]").count() ? page.locator("dialog[open]") : page.locator("body");
const named = async (role, name) => (await front()).getByRole(role, { name, exact: true }).first();
const labelled = async label => (await front()).getByLabel(label, { exact: true });
const shown = () => document.body.innerText.replace(/\s+/g, " ");
const awaitText = (patterns, wanted) => page.waitForFunction(
  ([patterns, wanted]) => patterns.every(pattern => new RegExp(pattern).test(document.body.innerText.replace(/\s+/g, " ")) === wanted), [patterns, wanted], { polling: 30 });
const focus = () => page.evaluate(() => {
  const at = document.activeElement;
  return at === document.body ? "" : at.ariaLabel ?? at.labels?.[0]?.textContent ?? at.textContent;
});

const actions = {
  async open(url) {
    origin = new URL(url).origin;
    await page.goto(url);
  },
  reload: () => page.reload(),
  back: () => page.goBack(),
  address: () => page.evaluate(() => location.hash),
  click: async (role, name) => (await named(role, name)).click(),
  /** Clicks a button that is marked as unavailable. */
  insist: async name => (await named("button", name)).click({ force: true }),
  fill: async (label, text) => (await labelled(label)).fill(text),
  choose: async (label, value) => (await labelled(label)).selectOption(value),
  press: key => page.keyboard.press(key),
  write: text => page.keyboard.insertText(text),
  focus,
  see: (...patterns) => awaitText(patterns, true),
  miss: (...patterns) => awaitText(patterns, false),
  find: (role, pattern) => page.getByRole(role, { name: new RegExp(pattern) }).waitFor(),
  text: selector => page.locator(selector).innerText(),
  count: async selector => String(await page.locator(selector).count()),
  background: () => page.evaluate(() => getComputedStyle(document.body).backgroundColor),
  prefer: colorScheme => page.emulateMedia({ colorScheme }),
  stored: () => page.evaluate(() => JSON.stringify({ session: Object.keys(sessionStorage), local: Object.keys(localStorage), cookie: document.cookie })),
  resize: width => page.setViewportSize({ ...wide, width: Number(width) || wide.width }),
  overflow: () => page.evaluate(() => String(document.documentElement.scrollWidth - innerWidth)),

  async download(name) {
    const [file] = await Promise.all([page.waitForEvent("download"), actions.click("button", name)]);
    return (await readFile(await file.path())).toString("hex");
  },

  /** Counts the requests of some milliseconds in a hidden tab. */
  async callsWhileHidden(ms) {
    await page.evaluate(() => { window.isHidden = true; });
    const before = calls;
    await page.waitForTimeout(Number(ms));
    const made = calls - before;
    await page.evaluate(() => {
      window.isHidden = false;
      document.dispatchEvent(new Event("visibilitychange"));
    });
    return String(made);
  },

  async screenshots(stem) {
    await page.mouse.move(0, 0);
    for (const colorScheme of ["dark", "light"]) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({ path: `${stem}-${colorScheme}.png`, fullPage: await page.locator("dialog[open]").count() === 0 });
    }
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const [action, ...args] = JSON.parse(line);
  const result = await actions[action](...args).catch(error => void faults.push(String(error)));
  const error = faults.length ? `${faults.splice(0).join("\n")}\nThe page shows: ${(await page.evaluate(shown)).slice(0, 3000)}` : "";
  console.log(JSON.stringify({ result: typeof result === "string" ? result : "", error }));
}
await browser.close();
