// Other sites, a hub that goes away, and the ends of sessions.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { Tab } from "./browser.js";
import { HUB, sh } from "./shell.js";

export async function sessions(): Promise<void> {
  await sh("windlass kubeconfig --hub -n blue --user visitor --role viewer > visitor.kubeconfig");
  const [admin, ended, revoked] = [await Tab.of(), await Tab.of("visitor"), await Tab.of("visitor")];
  await otherSitesCanDoNothing(admin);
  await pageOutlastsTheHub(admin);

  await ended.go("visitor");
  await ended.lacks("admin");
  await admin.go("admin");
  await admin.audit("sessions");
  const older = admin.page.getByRole("button", { name: "End a session of visitor" }).last();
  const ofAdmin = await admin.page.getByRole("row").filter({ hasText: "this browser" }).locator("form").getAttribute("action");
  await ended.post(ofAdmin ?? "");
  await Promise.all([admin.page.waitForEvent("load"), older.click()]);
  await admin.sees("A session of visitor has been ended.");
  await ended.sees("Sign in");

  await revoked.sees("shop");
  await sh("windlass kubeconfig --hub --revoke $(windlass kubeconfig --hub --list | awk '/visitor/ {print $1}')");
  await revoked.sees("Sign in");

  const cookies = await admin.page.context().cookies();
  await admin.go("Sign out");
  await admin.page.context().addCookies(cookies);
  assert.equal(await admin.open("/"), 401);
}

/** Another port of the same host is the nearest that a stranger can get, and the browser sends it the cookie. */
async function otherSitesCanDoNothing(admin: Tab): Promise<void> {
  const [{ name, value, httpOnly, sameSite }] = await admin.page.context().cookies();
  assert.deepEqual({ httpOnly, sameSite }, { httpOnly: true, sameSite: "Lax" });
  const withCookie = `curl --silent --output /dev/null --write-out '%{http_code}' --cookie ${name}=${value} ${admin.origin}`;
  for (const family of ["--ipv4", "--ipv6"]) {
    const asAnother = await sh(`setpriv --reuid 65534 ${withCookie} ${family}`);
    assert.deepEqual([await sh(`${withCookie} ${family}`), asAnother], ["200", "401"]);
  }
  await admin.page.goto(await sh("WINDLASS_KUBECONFIG=visitor.kubeconfig windlass console --no-open"));
  await admin.sees("This browser is signed in as admin");
  const policy = (await admin.page.goto(admin.origin))?.headers()["content-security-policy"];
  assert.match(policy ?? "", /default-src 'none'; script-src 'self'; style-src 'self';.*frame-ancestors 'none'/);
  assert.match(await sh(`curl --silent --header 'Host: elsewhere.test' ${admin.origin}`), /^The console is at/);

  const fields = Object.entries({ step: "do", uses: "1", ttl: "1h" }).map(([name, value]) => `<input name=${name} value=${value}>`);
  const form = `<form method=post action=${admin.origin}/join>${fields.join("")}<button>Send</button></form>`;
  const server = createServer((_, response) => response.setHeader("Content-Type", "text/html").end(form));
  await once(server.listen(9100, "127.0.0.1").unref(), "listening");
  const tokens = await sh("windlass token list");
  const lured = await admin.page.context().newPage();
  await lured.goto(`http://${new URL(admin.origin).hostname}:9100/`);
  await lured.getByRole("button").click();
  await lured.getByText("This was not sent by a page of the console").waitFor();
  await lured.close();
  assert.equal(await sh("windlass token list"), tokens);
}

async function pageOutlastsTheHub(admin: Tab): Promise<void> {
  const [keeper, hub] = [await sh("pgrep -f '^windlass internal keeper'"), await sh("pgrep -f '^windlass hub$'")];
  await sh(`kill -STOP ${keeper}; kill -9 ${hub}`);
  await admin.sees("The hub does not answer.");
  await admin.sees("shop", "table");
  await admin.audit("hub-away");
  await sh(`${HUB} patch cluster edge --type merge -p '{"spec": {"release": "v1.34.0"}}'; kill -CONT ${keeper}`);
  await admin.page.locator("#away").waitFor({ state: "hidden" });
  await admin.page.getByRole("row").filter({ hasText: "edge" }).getByText("v1.34.0").first().waitFor();
}
