// Deleting, which asks for the name and respects protection.

import assert from "node:assert/strict";
import { Tab } from "./browser.js";
import { SHOP } from "./looking.js";
import { HUB, sh, stored } from "./shell.js";

export async function deleting(): Promise<void> {
  const admin = await Tab.of();
  await admin.open("/clusters/default/edge");
  await admin.go("Delete");
  await admin.sees("cluster/edge is protected from deletion");
  await admin.audit("delete-protected");

  // A plan is for the object that it was made for, and not for a later one of that name.
  const head = "apiVersion: windlass.dev/v1alpha1\nkind: Cluster\nmetadata: {name: twice}";
  const create = `echo '${head}\nspec: {release: missing, controlPlane: {hosts: {sandbox: {}}}}' | ${HUB} create -f -`;
  await sh(create);
  await admin.open("/");
  await admin.go("twice");
  await admin.go("Delete");
  await sh(`${HUB} delete cluster twice; ${create}`);
  await admin.confirm("twice", "Delete");
  await admin.page.getByText(/made again|does not exist|Precondition failed/).waitFor();
  assert.equal(await stored("cluster twice", ".metadata.deletionTimestamp"), "");

  const operator = await Tab.of("operator");
  await operator.open(SHOP);
  await operator.go("Delete");
  await operator.sees("nodepool/shop-workers", ".steps");
  assert.equal(await operator.command(), "windlass -n blue delete cluster/shop");
  await operator.audit("delete-plan");
  const uid = await stored("-n blue cluster shop", ".metadata.uid");
  assert.equal(await operator.post(`${SHOP}/delete`, { step: "do", uid }), 422);
  assert.equal(await stored("-n blue cluster shop", ".metadata.deletionTimestamp"), "");
  await operator.confirm("shop", "Delete");
  await operator.sees("No clusters yet");
  assert.equal(await sh(`${HUB} get clusters,nodepools,machines -n blue -o name`), "");

  await operator.go("Backups");
  await operator.sees("shop (deleted)");
  await operator.audit("backups-of-all");
  const rows = operator.page.getByRole("row").filter({ hasText: "On demand" });
  const backup = await rows.getByRole("link").first().innerText();
  await operator.go(`Delete backup/${backup}`);
  await operator.confirm(backup, "Delete");
  await rows.waitFor({ state: "detached" });
}
