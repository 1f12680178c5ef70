// The fleet's page: its order, its filters, and keeping up.

import assert from "node:assert/strict";
import { Tab } from "./browser.js";
import { HUB, sh } from "./shell.js";

/** Waits until the table has these clusters, in this order. */
async function lists({ page }: Tab, ...names: string[]): Promise<void> {
  const rows = page.locator("table.fleet tbody tr");
  await rows.nth(names.length).waitFor({ state: "detached" });
  for (const [row, name] of names.entries()) await rows.nth(row).getByRole("link", { name, exact: true }).waitFor();
}

export async function fleet(): Promise<void> {
  const admin = await Tab.of();
  await admin.sees("Needs attention", "table");
  await lists(admin, "edge", "shop");
  await admin.sees("NetworkMissing");
  await admin.sees(/ago|just now/, "table");
  await admin.audit("fleet");

  await admin.go("Cluster");
  await admin.go("Cluster");
  await lists(admin, "shop", "edge");
  await admin.field("Search clusters").pressSequentially("site=harb");
  await lists(admin, "edge");
  assert.equal(admin.page.url(), `${admin.origin}/?q=site%3Dharb&sort=name&reverse=true`);

  // A cluster comes and goes while the search is half typed.
  const spec = "spec: {release: missing, controlPlane: {hosts: {sandbox: {}}}}";
  const head = "apiVersion: windlass.dev/v1alpha1\nkind: Cluster\nmetadata: {name: pier, labels: {site: harbour}}";
  await sh(`echo '${head}\n${spec}' | ${HUB} create -f -`);
  await lists(admin, "pier", "edge");
  await admin.page.keyboard.type("our ReleaseMissing");
  await lists(admin, "pier");
  await sh(`${HUB} delete cluster pier`);
  await admin.sees("No cluster matches");
  await admin.audit("fleet-no-match");

  await admin.open("/");
  await admin.field("Namespace").selectOption("blue");
  await lists(admin, "shop");
  await admin.page.reload();
  await lists(admin, "shop");
  await admin.open("/");
  await admin.go(/^Need attention/);
  await lists(admin, "edge");

  const withoutScript = await Tab.of(undefined, false);
  await withoutScript.field("Search clusters").fill("shop");
  await withoutScript.go("Search");
  await lists(withoutScript, "shop");

  await admin.control("Switch theme").click();
  await admin.page.reload();
  assert.equal(await admin.page.evaluate(() => getComputedStyle(document.body).colorScheme), "dark");
}
