// Each page and each action, for each role.

import assert from "node:assert/strict";
import { Tab } from "./browser.js";
import { SHOP } from "./looking.js";
import { HUB, sh, stored } from "./shell.js";

export async function roles(): Promise<void> {
  const first = (kind: string) => stored(`-n blue ${kind}`, ".items[0].metadata.name");
  const [backup, machine] = [`/backups/blue/${await first("backups")}`, `/machines/blue/${await first("machines")}`];
  const [host, pool] = [`/hosts/${await first("hosts")}`, "/nodepools/blue/shop-workers"];
  const below = (page: string, ...parts: string[]) => parts.map((part) => `${page}/${part}`);

  const shown = ["/", "/backups", "/releases", "/doctor", "/sessions", SHOP, pool, machine, backup, ...below(SHOP, "timeline", "events", "backups", "usage")];
  const ofTeam = [...below(SHOP, "add", "edit", "scale", "backup", "delete"), ...below(pool, "edit", "scale", "delete"), ...below(backup, "restore", "delete"), `${machine}/delete`, "/new", "/new/yaml"];
  const hubsPages = ["/hosts", "/networks", host, "/networks/sandbox-api", "/clusters/default/edge", ...below("/clusters/default/edge", "timeline", "events", "logs", "backups", "usage")];
  const ofHub = ["/join", ...below(host, "approve", "drain", "resume", "retire", "delete"), "/networks/sandbox-api/edit", ...below("/clusters/default/edge", "edit", "scale", "upgrade", "delete")];
  const before = await sh(`${HUB} get clusters,nodepools,hosts,backups -A -o jsonpath='{..metadata.generation}'`);

  const [admin, operator, viewer, stranger] = [await Tab.of(), await Tab.of("operator"), await Tab.of("viewer"), await Tab.of("stranger")];
  const rights: [Tab, string[], string[]][] = [
    [admin, [...shown, ...ofTeam, `${SHOP}/logs`, ...hubsPages], []],
    [operator, [...shown, ...ofTeam, `${SHOP}/logs`], ofHub],
    [viewer, shown, [...ofHub, ...ofTeam, `${SHOP}/upgrade`]],
  ];
  for (const [tab, allowed, refusedActions] of rights) {
    // The script is not needed for this, and would only start to follow each page.
    const status = (path: string) => tab.page.evaluate(async (path) => (await fetch(path)).status, path);
    for (const path of allowed) assert.equal(await status(path), 200, path);
    for (const path of refusedActions) {
      assert.equal(await status(path), 403, path);
      assert.equal(await tab.post(path, { step: "do" }), 403, path);
    }
    if (tab === admin) continue;
    for (const path of [...hubsPages, "/clusters/default/nothing"]) assert.equal(await status(path), 403, path);
    await tab.open("/");
    await tab.sees("shop");
    for (const hidden of ["edge", "harbour", "/hosts"]) await tab.lacks(hidden);
  }
  assert.equal(await viewer.post(`${SHOP}/kubeconfig`), 403);
  assert.equal(await viewer.open(`${SHOP}/logs`), 403);
  await viewer.audit("not-allowed");
  for (const path of shown) {
    await viewer.open(path);
    if (path !== "/sessions" && path !== "/doctor") assert.equal(await viewer.page.locator("main .button").count(), 0, path);
  }
  await operator.open(`${machine}/delete`);
  await operator.sees("delete", ".steps");
  assert.equal(await viewer.open("/?health=unheard"), 404);
  await viewer.open(SHOP);
  await viewer.audit("cluster-of-a-viewer");
  await stranger.sees("You have no role yet");
  assert.equal(await stranger.post("/doctor"), 403);
  await stranger.lacks("shop");
  await stranger.audit("fleet-no-role");

  await storeJudgesTheWrite(operator);
  assert.equal(await sh(`${HUB} get clusters,nodepools,hosts,backups -A -o jsonpath='{..metadata.generation}'`), before);
}

/** The console still remembers the role, so only the store can refuse. An open page then loses what it showed. */
async function storeJudgesTheWrite(operator: Tab): Promise<void> {
  const role = (role: string) => sh(`windlass kubeconfig --hub -n blue --user operator --role ${role}`);
  const watcher = await Tab.of("operator");
  await watcher.sees("shop");
  await operator.open("/nodepools/blue/shop-workers/scale");
  await operator.field("Workers").fill("3");
  await operator.go("Review the plan");
  const fresh = await Tab.of("operator");
  const fields = await operator.page.locator("form.sheet").evaluate((form) => [...new FormData(form as HTMLFormElement)]);
  await fresh.open("/nodepools/blue/shop-workers/scale");
  await role("viewer");
  const send = async (fields: string[][]) => (await fetch("", { method: "POST", body: new URLSearchParams(fields) })).text();
  assert.match(await fresh.page.evaluate(send, [...(fields as string[][]), ["step", "do"]]), /User &#34;operator&#34; cannot update/);
  await role("none");
  await watcher.sees("You have no role yet");
  await role("operator");
}
