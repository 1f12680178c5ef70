// A machine joins with a command from the console, and is approved, drained, resumed and retired there.

import assert from "node:assert/strict";
import { Tab } from "./browser.js";
import { stored, sh } from "./shell.js";

/** It is given no work, since a real host's kubelet would change this machine's kernel. */
const HERE = "--no-service --skip swap,disk,kubelet,selinux,firewalld --state rack --node-address 10.77.9.1 --name rack";

export async function hosts(): Promise<void> {
  const admin = await Tab.of();
  await admin.go("Hosts");
  await admin.go("Add hosts");
  await admin.field("Labels").fill("rack=7, $(reboot)");
  await admin.go("Review the plan");
  assert.match(await admin.errorOf("Labels"), /such as role=worker/);
  await admin.audit("join");
  await admin.field("Labels").fill("rack=7");
  await admin.go("Review the plan");
  assert.equal(await admin.command(), "windlass token create --ttl 1h --uses 1 --label rack=7");
  await admin.go("Make the command");
  const join = await admin.page.getByRole("group", { name: "Join command" }).innerText();
  await admin.audit("join-command");
  await admin.go("Watch them arrive");

  await sh(`ip address replace 10.77.9.1/32 dev lo; ${join} ${HERE}`);
  await sh("setsid windlass agent --state rack > rack.log 2>&1 &");
  await admin.sees("Needs approval");
  await admin.audit("hosts");
  await admin.go("Approve host/rack");
  await admin.field("Labels").fill("role=spare");
  await admin.field("Only for these namespaces").fill("blue");
  await admin.audit("approve");
  await admin.go("Review the plan");
  assert.equal(await admin.command(), "windlass host approve rack --label role=spare --for-namespace blue");
  await admin.go("Approve");
  await admin.sees("Ready", "#heading");
  await admin.sees("rack=7, role=spare", "#facts");
  assert.equal(await stored("host rack", ".spec.namespaces"), '["blue"]');
  await admin.audit("host");

  await admin.go("Drain");
  await admin.audit("drain-plan");
  await admin.go("Drain");
  await admin.sees("Drained", "#heading");
  await admin.go("Resume");
  await admin.go("Resume");
  await admin.sees("Ready", "#heading");
  await admin.go("Retire");
  await admin.confirm("rack", "Retire");
  await admin.sees("host/rack is being retired.");
  await admin.control("rack").waitFor({ state: "detached" });
  await sh("ip address delete 10.77.9.1/32 dev lo; ! windlass get host rack");
}
