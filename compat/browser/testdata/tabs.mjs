// Opens tabs of the chat example. Each line of input is [action, tab, ...arguments]
// in JSON, and gets a line of output: {"result": ...} or {"error": "..."}.
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const browser = await chromium.launch({
  executablePath: process.argv[1],
  args: ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
});
const context = await browser.newContext({ viewport: { width: 1000, height: 660 } });
context.setDefaultTimeout(90_000);
const tabs = new Map(), faults = [];

const actions = {
  open: (page, url) => page.goto(url).then(() => {}),
  reload: page => page.reload().then(() => {}),
  press: (page, key) => page.keyboard.press(key),
  write: (page, text) => page.keyboard.insertText(text),
  screenshot: (page, path) => page.screenshot({ path }).then(() => {}),
  // The node gets the next append, and the page does not get the answer.
  async loseAnAnswer(page) {
    let lost = false;
    await page.route("**/chat/rooms/*", async route => {
      if (lost || route.request().method() !== "POST") return route.continue();
      lost = true;
      await route.fetch();
      await route.abort("connectionreset");
    });
  },
  view: async page => ({
    faults,
    ...await page.evaluate(() => {
      const text = (selector, within = document) => within.querySelector(selector).textContent;
      return {
        title: text("#title"), status: text("#status"), outbox: text("#outbox"), total: text("#total"),
        focus: document.activeElement.id || document.activeElement.textContent,
        rooms: [...document.querySelectorAll("#rooms a")].map(link => link.textContent),
        messages: [...document.querySelectorAll("#messages article")].map(item => `${item.dataset.seq} ${text("bdi", item)}: ${text("p", item)}`),
      };
    }),
  }),
};

async function tab(name) {
  if (!tabs.has(name)) {
    const page = await context.newPage();
    page.on("pageerror", error => faults.push(String(error)));
    page.on("dialog", dialog => faults.push(`a dialog: ${dialog.message()}`) && dialog.dismiss());
    tabs.set(name, page);
  }
  return tabs.get(name);
}

for await (const line of createInterface({ input: process.stdin })) {
  const [action, name, ...args] = JSON.parse(line);
  try {
    console.log(JSON.stringify({ result: await actions[action](await tab(name), ...args) }));
  } catch (error) {
    console.log(JSON.stringify({ error: String(error) }));
  }
}
await browser.close();
