// Creating clusters: `shop` from the form, by the keyboard alone, and `edge`, which cannot start, from YAML.

import assert from "node:assert/strict";
import { Tab } from "./browser.js";
import { HUB, sh, stored } from "./shell.js";

export const MARKUP = `<img src=x onerror=alert(1)>"'</textarea></pre><script>alert(2)</script>`;

const EDGE = `apiVersion: windlass.dev/v1alpha1
kind: Cluster
metadata:
  name: edge
  labels: {site: harbour}
  annotations: {note: ${JSON.stringify(MARKUP)}}
spec:
  release: v1.34.3
  controlPlane:
    replicas: 2
    network: harbour
    hosts: {selector: {matchLabels: {role: plane}}}
`;

export async function creating(): Promise<void> {
  const operator = await Tab.of("operator");
  await operator.go("New cluster");
  await operator.audit("create");
  assert.deepEqual(await operator.field("Namespace").locator("option").allInnerTexts(), ["blue"]);
  await errorsStandBesideTheirFields(operator);

  await operator.open("/");
  await tabTo(operator, "New cluster");
  await press(operator, "Enter");
  await tabTo(operator, "Name");
  await operator.page.keyboard.type("shop");
  await tabTo(operator, "Release");
  await operator.page.keyboard.press("ArrowDown");
  await tabTo(operator, "Workers");
  await operator.page.keyboard.type("1");
  await press(operator, "Enter");
  await operator.sees("nodepool/shop-workers");
  assert.equal(await operator.command(), "windlass -n blue apply -f shop.yaml");
  assert.equal(await sh(`${HUB} get clusters -A -o name`), "");
  await operator.audit("create-plan");
  await tabTo(operator, "Create");
  await press(operator, "Enter");
  await operator.sees("cluster/shop has been created.");
  await operator.sees("In progress", "#heading");
  await operator.audit("cluster-starting");
  assert.equal(await stored("-n blue cluster shop", ".spec.release"), "v1.34.0");

  const admin = await Tab.of();
  await admin.open("/new");
  await admin.go("Write YAML instead");
  await admin.field("Manifest").fill(`${EDGE}#${" ".repeat(256 << 10)}`);
  await admin.go("Review the plan");
  assert.match(await admin.errorOf("Manifest"), /takes 256 KiB/);
  await admin.field("Manifest").fill(EDGE);
  await admin.go("Review the plan");
  assert.match(await admin.errorOf("Manifest"), /Line 10: spec.controlPlane.replicas: .*write 1, 3 or 5/);
  assert.equal(await admin.field("Manifest").inputValue(), EDGE);
  await admin.audit("create-yaml");
  await admin.field("Manifest").fill(EDGE.replace("replicas: 2", "replicas: 1"));
  await admin.go("Review the plan");
  await admin.sees("It would then wait");
  await admin.go("Create");
  assert.equal(await stored("cluster edge", ".metadata.annotations.note"), MARKUP);

  await operator.sees("Ready", "#heading");
  await operator.open("/new");
  await operator.field("Name").fill("shop");
  await operator.go("Review the plan");
  assert.match(await operator.errorOf("Name"), /cluster\/shop already exists/);
}

async function errorsStandBesideTheirFields(tab: Tab): Promise<void> {
  await tab.field("Name").fill(MARKUP);
  await tab.field("Workers").fill("-3");
  await tab.go("Review the plan");
  assert.match(await tab.errorOf("Name"), /lower-case letters/);
  assert.match(await tab.errorOf("Workers"), /from 0 to 5000/);
  assert.deepEqual([await tab.field("Name").inputValue(), await tab.field("Workers").inputValue()], [MARKUP, "-3"]);
  await tab.audit("create-errors");
}

/** Presses Tab until the control with that label has the focus. */
async function tabTo({ page }: Tab, label: string): Promise<void> {
  const focused = () => {
    const element = document.activeElement as HTMLInputElement;
    return (element.labels?.[0] ?? element).textContent?.trim();
  };
  for (let presses = 0; presses < 30; presses++) {
    await page.keyboard.press("Tab");
    if ((await page.evaluate(focused)) === label) return;
  }
  assert.fail(`the keyboard does not reach ${label}`);
}

async function press({ page }: Tab, key: string): Promise<void> {
  await Promise.all([page.waitForEvent("load"), page.keyboard.press(key)]);
}
