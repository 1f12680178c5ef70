// What `bench/console` measures, on the fleet that `bench/fleet` has made.

import { spawn } from "node:child_process";
import { readFile } from "node:fs/promises";
import { setTimeout } from "node:timers/promises";
import { Tab, closeBrowser } from "./browser.js";
import { sh, until } from "./shell.js";

const STORE = "http://127.0.0.1:8001";
const ROUNDS = 20;
const PAGES = 20;
const SECONDS = 30;

function spread(milliseconds: number[]): string {
  const sorted = milliseconds.toSorted((one, other) => one - other).map(Math.round);
  return `median ${sorted[sorted.length >> 1]} ms, slowest ${sorted.at(-1)} ms`;
}

async function timed(work: () => Promise<unknown>): Promise<number> {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

/** A release that does not exist makes a cluster need attention, which moves it to the top of every page. */
async function setRelease(cluster: string, release: string): Promise<void> {
  const response = await fetch(`${STORE}/apis/windlass.dev/v1alpha1/namespaces/default/clusters/${cluster}`, {
    method: "PATCH",
    headers: { "Content-Type": "application/merge-patch+json" },
    body: JSON.stringify({ spec: { release } }),
  });
  if (!response.ok) throw new Error(await response.text());
}

/** Changes one cluster twice a second, until `work` is done. */
async function amidChanges<T>(work: () => Promise<T>): Promise<T> {
  let isDone = false;
  const change = async () => {
    for (let count = 0; !isDone; count++) await Promise.all([setRelease("c0", `missing-${count}`), setTimeout(500)]);
    await setRelease("c0", "v1.34.3");
  };
  return (await Promise.all([work().finally(() => (isDone = true)), change()]))[0];
}

async function hubCpu(): Promise<string> {
  const pid = await sh("pgrep -f '^windlass hub$'");
  const ticks = async () => {
    const fields = (await readFile(`/proc/${pid}/stat`, "utf8")).split(") ")[1].split(" ");
    return Number(fields[11]) + Number(fields[12]);
  };
  const before = await ticks();
  await setTimeout(SECONDS * 1000);
  return `${(((await ticks()) - before) / SECONDS).toFixed(1)}% of a core`;
}

/** From the link to a page with its rows and its script, in a browser that has cached nothing. */
async function firstPage(user = ""): Promise<number> {
  const link = await sh(`${user} windlass console --no-open`);
  const { page } = await Tab.blank(new URL(link).origin);
  const milliseconds = await timed(async () => {
    await page.goto(link);
    await page.locator("table.fleet tbody tr").nth(49).waitFor();
  });
  await page.context().close();
  return milliseconds;
}

/** From the start of a write to the store until the page has it. */
async function changesShow(tab: Tab): Promise<string> {
  const delays = [];
  for (let round = 0; round < ROUNDS; round++) {
    const release = `absent-${round}`;
    const isShown = (text: string) =>
      new Promise((resolve) => {
        const look = () => document.querySelector("tbody")?.textContent?.includes(text) && resolve(observer.disconnect());
        const observer = new MutationObserver(look);
        observer.observe(document.body, { subtree: true, childList: true, characterData: true });
        look();
      });
    delays.push(await timed(() => Promise.all([tab.page.evaluate(isShown, `release/${release} `), setRelease("c1", release)])));
    await setTimeout(300 + round * 37);
  }
  await setRelease("c1", "v1.34.3");
  return spread(delays);
}

const proxy = spawn("windlass", ["kubectl", "--hub", "--", "proxy"], { stdio: "ignore" });
await until(`curl --silent --fail ${STORE}/readyz`);
console.log(`no page open: idle ${await hubCpu()}, amid changes ${await amidChanges(hubCpu)}`);

const viewer = "$WINDLASS_HOME/viewer.kubeconfig";
await sh(`windlass kubeconfig --hub --user viewer --role viewer > ${viewer}`);
for (const [who, user] of [["an administrator", ""], ["a viewer", `WINDLASS_KUBECONFIG=${viewer}`]]) {
  const loads: number[] = [];
  await amidChanges(async () => {
    while (loads.length < ROUNDS / 2) loads.push(await firstPage(user));
  });
  console.log(`the fleet's page for ${who}: ${spread(loads)}`);
}
await sh(`rm ${viewer}`);

const tabs = [await Tab.of()];
console.log(`a change on screen: ${await changesShow(tabs[0])}`);
while (tabs.length < PAGES) tabs.push(await Tab.of());
console.log(`${PAGES} pages open: idle ${await hubCpu()}, amid changes ${await amidChanges(hubCpu)}`);
console.log(`a change on screen, amid others and with ${PAGES} pages: ${await amidChanges(() => changesShow(tabs[0]))}`);
console.log(`the hub: ${await sh("grep VmHWM /proc/$(pgrep -f '^windlass hub$')/status")}`);
for (const tab of tabs.splice(1)) await tab.page.context().close();

const [tab] = tabs;
for (const path of ["/clusters/default/c2", "/hosts", "/networks", "/releases"]) {
  console.log(`${path}: ${Math.round(await timed(() => tab.open(path)))} ms`);
}
await tab.open("/nodepools/default/c2/scale");
await tab.field("Workers").fill("3");
const planning = await timed(() => tab.go("Review the plan"));
console.log(`the plan for scaling a pool: ${Math.round(planning)} ms, with ${await tab.page.locator(".steps li").count()} steps`);
await closeBrowser();
proxy.kill();
