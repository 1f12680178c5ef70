// Getting in by a link, to a hub that has nothing yet.

import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { Tab } from "./browser.js";
import { HUB, sh } from "./shell.js";

export async function entering(): Promise<void> {
  const link = await sh("windlass up --hub-only | grep -o 'http://.*'");
  const admin = await Tab.byLink(link);
  await admin.sees("No clusters yet");
  await admin.audit("fleet-empty");
  await admin.go("Hosts");
  await admin.sees("No hosts yet");
  await admin.audit("hosts-empty");

  const latecomer = await Tab.byLink(link);
  await latecomer.sees("That link has been used");
  await latecomer.audit("sign-in");
  assert.equal(await latecomer.open("/hosts"), 401);

  await browserIsStartedWithoutTheSecret();
  await sh(`
    ${HUB} create namespace blue
    ${HUB} label namespace blue windlass.dev/sandboxes=allowed
    for role in operator viewer; do windlass kubeconfig --hub -n blue --user $role --role $role > $role.kubeconfig; done
    windlass kubeconfig --hub --user stranger > stranger.kubeconfig`);
}

async function browserIsStartedWithoutTheSecret(): Promise<void> {
  const ask = "curl --silent --output /dev/null --write-out '%{redirect_url}' $1";
  const script = `#!/bin/sh
    echo $1 > started-with
    setpriv --reuid 65534 ${ask} > told-another
    ${ask} > told.new && mv told.new told`;
  await writeFile("browser", script, { mode: 0o755 });
  await sh("BROWSER=./browser windlass console --no-open; test ! -e started-with");
  const link = await sh("BROWSER=./browser windlass console; until test -e told; do sleep 0.1; done");
  assert.match(await sh("cat started-with"), /^http:\/\/127\.0\.0\.1:\d+\/$/);
  assert.deepEqual([await sh("cat told-another"), await sh("cat told")], ["", link]);
}
