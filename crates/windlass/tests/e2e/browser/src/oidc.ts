// A console with a site's certificate, and a real OpenID Connect provider.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:https";
import Provider from "oidc-provider";
import { Tab } from "./browser.js";
import { HUB, sh, until } from "./shell.js";

const CONSOLE = "https://console.test:8443";
const ISSUER = "https://localhost:9443";
const SETTINGS = `url: ${CONSOLE}
certificate: site.crt
key: site.key
sessionSeconds: 15
oidc:
  issuer: ${ISSUER}
  clientId: windlass
  clientSecretFile: client-secret
  certificateAuthority: ca.crt
  scopes: [email, groups]
`;
const ACCOUNTS: Record<string, { email_verified: boolean; groups: string[] }> = {
  member: { email_verified: true, groups: ["blue"] },
  pretender: { email_verified: true, groups: ["system:masters", "windlass:admins"] },
  unverified: { email_verified: false, groups: ["blue"] },
};
const NEW_KEY = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1";
const issue = (file: string, name: string) =>
  sh(`${NEW_KEY} -CA ca.crt -CAkey ca.key -subj /CN=${name} -addext subjectAltName=DNS:${name} \
      -addext basicConstraints=CA:FALSE -keyout ${file}.key -out ${file}.crt`);

async function startProvider(): Promise<void> {
  const provider = new Provider(ISSUER, {
    clients: [{ client_id: "windlass", client_secret: "a secret", redirect_uris: [`${CONSOLE}/oidc/callback`] }],
    claims: { email: ["email", "email_verified"], groups: ["groups"] },
    features: { devInteractions: { enabled: false } },
    findAccount: (_, accountId) => ({
      accountId,
      claims: () => ({ sub: accountId, email: `${accountId}@example.com`, ...ACCOUNTS[accountId] }),
    }),
  });
  const [cert, key] = [await readFile("provider.crt"), await readFile("provider.key")];
  // The provider leaves the page for logging in to its owner.
  const server = createServer({ cert, key }, async (request, response) => {
    const url = new URL(request.url ?? "", ISSUER);
    if (!url.pathname.startsWith("/interaction/")) return provider.callback()(request, response);
    const accountId = url.searchParams.get("account");
    const buttons = Object.keys(ACCOUNTS).map((name) => `<button name=account value=${name}>${name}</button>`);
    if (!accountId) return response.setHeader("Content-Type", "text/html").end(`<form>${buttons.join("")}</form>`);
    const grant = new provider.Grant({ accountId, clientId: "windlass" });
    grant.addOIDCScope("openid email groups");
    await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
  });
  await once(server.listen(9443, "127.0.0.1").unref(), "listening");
}

async function atProvider(page: string): Promise<Tab> {
  const tab = await Tab.blank(CONSOLE, { others: [ISSUER] });
  await tab.open(page);
  await tab.go("Sign in with single sign-on");
  return tab;
}

export async function oidc(): Promise<void> {
  await sh(`${NEW_KEY} -subj /CN=authority -keyout ca.key -out ca.crt; echo 'a secret' > client-secret`);
  await Promise.all([issue("site", "console.test"), issue("provider", "localhost")]);
  await writeFile("console.yaml", SETTINGS.replace("site.key", "provider.key"));
  const up = "WINDLASS_CONSOLE=$PWD/console.yaml windlass up --hub-only";
  assert.match(await sh(`! ${up} 2>&1; test ! -e state`), /console.yaml:2: certificate: cannot be used with that key/);
  await writeFile("console.yaml", SETTINGS);
  assert.ok((await sh(up)).includes(`${CONSOLE}/enter/`));
  await sh(`${HUB} create namespace blue; ${HUB} create rolebinding team -n blue --clusterrole windlass-operator --group oidc:blue`);

  const early = await atProvider("/");
  await early.sees(`Signing in has failed: cannot use ${ISSUER}`);
  await early.audit("sign-in-oidc");
  await startProvider();

  const member = await atProvider("/new/yaml");
  await member.go("member");
  assert.equal(member.page.url(), `${CONSOLE}/new/yaml`);
  await member.sees("oidc:member@example.com", "header");
  const cookies = await member.page.context().cookies(CONSOLE);
  assert.deepEqual(cookies.map(({ name, secure }) => [name, secure]), [["__Host-windlass-session-8443", true]]);
  // An admission policy sees the user too: this team may not make sandboxes.
  await member.go("Review the plan");
  await member.sees(/^sandboxes give root on the machine of the hub/);
  const yaml = await member.field("Manifest").inputValue();
  await member.field("Manifest").fill(yaml.replaceAll("sandbox: {}", "selector: {}"));
  await member.go("Review the plan");
  await member.go("Create");
  await member.sees("cluster/example has been created.");

  const pretender = await atProvider("/");
  await pretender.go("pretender");
  await pretender.sees("You have no role yet");
  const unverified = await atProvider("/");
  await unverified.go("unverified");
  await unverified.sees("has not verified that e-mail address");
  const forged = await atProvider("/");
  await forged.open("/oidc/callback?code=other&state=other");
  await forged.sees("not the last one that this browser began");
  await forged.open("/oidc/begin?page=//elsewhere.test/");
  await forged.go("pretender");
  assert.equal(forged.page.url(), `${CONSOLE}/`);

  await issue("site", "console.test");
  const served = `curl --silent --cacert ca.crt --resolve console.test:8443:127.0.0.1 -o /dev/null -w '%{certs}' ${CONSOLE}`;
  await until(`${served} | grep -F "$(sed -n 2p site.crt)"`);
  // Each session expires while its page is open. The page then reloads, and Chromium hangs if it is closed just then.
  for (const tab of [member, pretender, forged]) await tab.sees("Sign in with single sign-on");
}
