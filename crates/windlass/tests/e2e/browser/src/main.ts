// Runs the parts that are named on the command line, in that order. Each goes on from where the last has left the hub.

import assert from "node:assert/strict";
import { changing } from "./changing.js";
import { Tab, closeBrowser, offences } from "./browser.js";
import { creating } from "./creating.js";
import { deleting } from "./deleting.js";
import { doctor } from "./doctor.js";
import { entering } from "./entering.js";
import { fleet } from "./fleet.js";
import { hosts } from "./hosts.js";
import { looking } from "./looking.js";
import { oidc } from "./oidc.js";
import { roles } from "./roles.js";
import { sessions } from "./sessions.js";

const PARTS = { entering, creating, fleet, looking, changing, hosts, roles, doctor, sessions, deleting, oidc };

try {
  for (const name of process.argv.slice(2)) {
    const began = Date.now();
    await PARTS[name as keyof typeof PARTS]();
    assert.deepEqual(offences, []);
    for (const tab of Tab.all.splice(0)) await tab.page.context().close();
    console.log(`${name}: ${Math.round((Date.now() - began) / 1000)} s`);
  }
} catch (error) {
  for (const { page } of Tab.all) console.error(`\n--- ${page.url()}\n${await page.locator("body").innerText()}`);
  throw error;
} finally {
  await closeBrowser();
}
