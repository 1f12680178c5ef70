// Editing, scaling, backing up, upgrading and restoring.

import assert from "node:assert/strict";
import { Tab } from "./browser.js";
import { MARKUP } from "./creating.js";
import { SHOP } from "./looking.js";
import { HUB, sh, stored, until } from "./shell.js";

const KUBECTL = "kubectl --kubeconfig shop.kubeconfig";

export async function changing(): Promise<void> {
  await overtakenEditSaysSo(await Tab.of());
  const operator = await Tab.of("operator");
  await addPolicyAndAddon(operator);
  await scale(operator);
  await upgrade(operator);
  await operator.go("Events");
  await operator.sees("ScaledDown", "table");
  await operator.lacks("too old resource version");
  await operator.audit("events");
  await backUpAndRestore(operator);
}

async function overtakenEditSaysSo(admin: Tab): Promise<void> {
  await admin.open("/clusters/default/edge");
  await admin.go("Edit");
  const original = await admin.field("Manifest").inputValue();
  assert.ok(original.includes("<script>alert(2)</script>"));
  await admin.audit("edit");
  const edited = original.replace("site: harbour", "owner: port");
  await admin.field("Manifest").fill(edited);
  await admin.go("Review the plan");
  await admin.sees("owner: port", "ins");
  assert.equal(await admin.command(), "windlass kubectl --hub -- edit cluster/edge");
  await admin.audit("edit-plan");

  await sh(`${HUB} label cluster edge meanwhile=yes`);
  await admin.go("Save");
  await admin.sees("cluster/edge has been changed by someone else");
  await admin.sees("meanwhile", ".present");
  assert.equal(await admin.field("Manifest").inputValue(), edited);
  assert.equal(await stored("cluster edge", ".metadata.labels"), '{"meanwhile":"yes","site":"harbour"}');
  await admin.audit("edit-overtaken");

  await admin.go("Review the plan");
  await admin.go("Save");
  assert.equal(await stored("cluster edge", ".metadata.labels"), '{"owner":"port"}');
  assert.equal(await stored("cluster edge", ".metadata.annotations.note"), MARKUP);
}

async function addPolicyAndAddon(operator: Tab): Promise<void> {
  await operator.open(SHOP);
  await operator.go("Add a pool or add-on cluster/shop");
  await operator.audit("add");
  await operator.field("Manifest").fill((await operator.field("Manifest").inputValue()).replace("replicas: 1", "replicas: 30"));
  await operator.go("Review the plan");
  await operator.sees("31 steps: create 31");
  await operator.go("Back");
  const head = "apiVersion: windlass.dev/v1alpha1\nkind: NodePolicy\nmetadata: {name: tier}";
  await operator.field("Manifest").fill(`${head}\nspec: {pool: shop-workers, labels: {tier: front}}`);
  await operator.go("Review the plan");
  await operator.go("Create");
  await operator.sees("tier: front", "#spec");
  await operator.sees("Ready", "#heading");
  await operator.audit("policy");
  await operator.page.goBack();
  await operator.sees("Add to cluster/shop");

  const manifests = JSON.stringify({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "greeting", namespace: "default" } });
  const addon = { apiVersion: "windlass.dev/v1alpha1", kind: "Addon", metadata: { name: "greeting" }, spec: { cluster: "shop", manifests } };
  await operator.field("Manifest").fill(JSON.stringify(addon));
  await operator.go("Review the plan");
  await operator.go("Create");
  await operator.sees("Ready", "#heading");
  await operator.audit("addon");
  await operator.go("shop");
  await operator.sees("greeting", "#tree");
}

async function scale(operator: Tab): Promise<void> {
  const scaleTo = async (workers: string) => {
    await operator.open(SHOP);
    await operator.go("Scale nodepool/shop-workers");
    await operator.field("Workers").fill(workers);
    await operator.go("Review the plan");
  };
  await scaleTo("2");
  await operator.sees(/machine\/shop-workers-/, ".steps");
  await operator.go("Back");
  assert.equal(await operator.field("Workers").inputValue(), "2");
  await operator.audit("scale");
  await operator.go("Review the plan");
  await operator.go("Scale");
  await operator.sees("2 of 2", "#facts");

  // The command that a plan shows does the same as its button.
  await scaleTo("1");
  const command = await operator.command();
  await operator.confirm("shop", "Scale");
  assert.match(await operator.errorOf(/To go on, type/), /Nothing was changed/);
  assert.equal(await stored("-n blue nodepool shop-workers", ".spec.replicas"), "2");
  await operator.audit("scale-plan");
  await sh(`WINDLASS_KUBECONFIG=operator.kubeconfig ${command}`);
  await operator.open(SHOP);
  await operator.page.locator("#tree").getByRole("link", { name: /^shop-workers-/ }).nth(1).waitFor({ state: "detached" });
  await operator.sees("Ready", "#heading");
}

async function upgrade(operator: Tab): Promise<void> {
  await operator.go("Upgrade");
  await operator.page.getByText("More options").click();
  await operator.audit("upgrade");
  await operator.go("Review the plan");
  await operator.sees("Every check passes.");
  await operator.sees("restart", ".steps");
  assert.match(await operator.command(), /^windlass -n blue upgrade shop --to v1.34.3\S*$/);
  await operator.audit("upgrade-plan");
  await operator.go("Upgrade");
  await operator.sees("Control plane", "#upgrade [aria-current]");
  await operator.audit("upgrading");
  await operator.page.locator("#upgrade").waitFor({ state: "detached" });
  await operator.sees("Ready", "#heading");
  assert.equal(await sh(`${KUBECTL} get nodes -o jsonpath='{..kubeletVersion}' | cut -d- -f1`), "v1.34.3");

  // An edit that the hub refuses is no upgrade.
  const release = await stored("-n blue cluster shop", ".spec.release");
  const setRelease = (name: string) => sh(`${HUB} -n blue patch cluster shop --type merge -p '{"spec": {"release": "${name}"}}'`);
  await setRelease("v1.32.3");
  await operator.sees("DowngradeRefused", "#why");
  await operator.lacks("Upgrading to");
  await setRelease(release);
  await operator.sees("Ready", "#heading");
}

async function backUpAndRestore(operator: Tab): Promise<void> {
  await sh(`${KUBECTL} create configmap kept`);
  await operator.go("Backups");
  await operator.go("Back up now");
  assert.equal(await operator.command(), "windlass -n blue backup shop");
  await operator.audit("backup-plan");
  await operator.go("Back up");
  const restore = operator.page.getByRole("row").filter({ hasText: "On demand" }).getByRole("link", { name: "Restore" });
  await restore.waitFor();
  await sh(`${KUBECTL} delete configmap kept`);

  await Promise.all([operator.page.waitForEvent("load"), restore.click()]);
  await operator.audit("restore");
  await operator.go("Review the plan");
  await operator.sees("The control plane of cluster/shop is replaced");
  await operator.audit("restore-plan");
  await operator.confirm("shop", "Restore");
  await operator.sees("cluster/shop is being restored");
  await until(`${KUBECTL} get configmap kept --request-timeout 2s`);
  await operator.sees("Ready", "#heading");
}
