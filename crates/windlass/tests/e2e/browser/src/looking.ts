// The pages that only show.

import assert from "node:assert/strict";
import { appendFile } from "node:fs/promises";
import { Tab } from "./browser.js";
import { MARKUP } from "./creating.js";
import { sh, stored } from "./shell.js";

export const SHOP = "/clusters/blue/shop";

export async function looking(): Promise<void> {
  const operator = await Tab.of("operator");
  await operator.go("shop");
  await operator.sees("1 of 1 ready", "#tree");
  await operator.sees(/\d+ MiB of 2.0 GiB/, "#usage");
  await operator.sees(/0\.\d\d of \d+ cores/, "#usage");
  await operator.sees(/[1-9]\d+ MiB of 4.0 GiB/, "#usage");
  await operator.audit("cluster");

  const [download] = await Promise.all([operator.page.waitForEvent("download"), operator.control("Kubeconfig").click()]);
  await download.saveAs("shop.kubeconfig");
  assert.match(await sh("kubectl --kubeconfig shop.kubeconfig auth whoami"), /Username +operator/);

  await operator.go("Timeline");
  await operator.sees("ComponentStarting", ".chart");
  await operator.audit("timeline");
  await operator.go("Events");
  await operator.sees("No recent events");
  await logFollowsAndStaysText(operator);
  await operator.go("Backups");
  await operator.sees("By the schedule");
  await operator.audit("backups");
  await operator.go(/^shop-\d/);
  await operator.sees("Kubernetes", "#facts");
  await operator.audit("backup");
  await operator.open(SHOP);
  await operator.go("shop-workers");
  await operator.audit("pool");
  await operator.go(/^shop-workers-/);
  await operator.audit("machine");
  await operator.go("Logs");
  await operator.sees(/logs shop-workers-\w+ kubelet/);

  const admin = await Tab.of();
  await admin.go("edge");
  const fix = await sh("windlass why cluster edge | sed -n 's/^Fix: //p' | head -1 | tr -d '`' || true");
  assert.ok(fix.length > 10);
  await admin.sees(fix, "#why");
  await admin.audit("cluster-stuck");
  await admin.go("Events");
  await admin.sees("NetworkMissing", "table");
  await admin.go("Networks");
  await admin.field("Search addresses and their users").fill("cluster/shop");
  const address = (await stored("-n blue cluster shop", ".status.endpoint")).split(":")[0];
  await admin.page.locator("table.claims tbody tr").nth(1).waitFor({ state: "detached" });
  await admin.sees(address, "table.claims");
  await admin.page.reload();
  await admin.audit("networks");
  await admin.go("sandbox-api");
  await admin.sees("cluster/shop");
  await admin.audit("network");
  await admin.go("Releases");
  await admin.audit("releases");
  await admin.go(/^v1.34.3/);
  await admin.audit("release");
  assert.equal(await admin.open("/clusters/blue/nothing"), 404);
  await admin.audit("not-found");
}

async function logFollowsAndStaysText(tab: Tab): Promise<void> {
  await tab.go("Logs");
  await tab.sees("Serving securely", ".log");
  await tab.audit("logs");
  await tab.field("Machine").selectOption({ index: 1 });
  await tab.sees(/logs shop-workers-\w+ kubelet/);
  await tab.field("Component").selectOption("kube-proxy");
  await tab.sees(/logs shop-workers-\w+ kube-proxy/);
  await tab.page.setViewportSize({ width: 1000, height: 300 });
  const scroll = (top: number) => tab.page.locator(".log").evaluate((log, top) => log.scrollTo({ top }), top);
  await scroll(0);
  await appendFile(await sh("find state/sandboxes/*/root/var/lib/windlass -name kube-proxy.log"), `${MARKUP}\n`);
  // It holds still while its reader has scrolled back, and catches up afterwards although nothing more is logged.
  await tab.page.waitForResponse(async (response) => response.status() === 200 && (await response.text()).includes("onerror"));
  await tab.lacks("onerror");
  await scroll(1e6);
  await tab.sees(MARKUP, ".log");
  assert.equal(await tab.page.locator(".log *").count(), 0);
}
