// The doctor: a pasted table, a dropped dump, the limit of an upload, and the report as a file.

import assert from "node:assert/strict";
import { readFile, writeFile } from "node:fs/promises";
import { pathToFileURL } from "node:url";
import { Tab } from "./browser.js";
import { MARKUP } from "./creating.js";
import { sh } from "./shell.js";

const PODS = `NAME    READY   STATUS             RESTARTS   AGE
web-1   0/1     ImagePullBackOff   0          3h
`;
const LOG = `E0302 10:01:00.104211       1 controller.go:90] There are no configured static IP pools available for VIPs in network ${MARKUP} which contain IP address 10.0.0.7\n`;

export async function doctor(): Promise<void> {
  const viewer = await Tab.of("viewer");
  await viewer.go("Doctor");
  await viewer.sees("Up to 512 MiB");
  await viewer.go("Examine");
  await viewer.sees("Choose a file, or paste some text.");
  await viewer.audit("doctor");
  await viewer.field(/Or paste/).fill(PODS);
  await viewer.go("Examine");
  await viewer.sees("web-1", ".report");

  await writeFile("pods.txt", PODS);
  await writeFile("ako.log", LOG);
  await sh("tar czf dump.tar.gz pods.txt ako.log");
  await viewer.go("Examine another");
  const drop = (bytes: number[]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], "dump.tar.gz"));
    document.querySelector(".drop")?.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
  };
  await Promise.all([viewer.page.waitForEvent("load"), viewer.page.evaluate(drop, [...(await readFile("dump.tar.gz"))])]);
  await viewer.sees("<script>alert(2)</script>", ".evidence");
  await viewer.audit("doctor-report");

  await sh("windlass doctor -o html dump.tar.gz > report.html || test $? = 1");
  const file = await Tab.blank("null");
  await file.page.goto(pathToFileURL("report.html").href);
  assert.equal(await file.page.locator(".report").innerText(), await viewer.page.locator(".report").innerText());
  await file.audit("doctor-file");

  await sh("truncate --size 514M large.log");
  await viewer.go("Examine another");
  await viewer.page.locator("#files").setInputFiles("large.log");
  assert.match(await viewer.page.locator("#files").evaluate((input) => (input as HTMLInputElement).validationMessage), /too large/);
  const [cookie] = await viewer.page.context().cookies();
  const headers = `--cookie ${cookie.name}=${cookie.value} --header 'Origin: ${viewer.origin}'`;
  assert.match(await sh(`curl --silent ${headers} --form files=@large.log ${viewer.origin}/doctor || true`), /more than 512 MiB/);
  const blanks = "$(seq -f '--form-string part%g=' 202)";
  assert.match(await sh(`curl --silent ${headers} ${blanks} ${viewer.origin}/doctor`), /or 200 files/);
  const endless = "--header 'Content-Type: multipart/form-data; boundary=never' --request POST --upload-file large.log";
  assert.match(await sh(`curl --silent ${headers} ${endless} ${viewer.origin}/doctor || true`), /cut short/);
  assert.equal(await sh("rm large.log; ls state/hub/console/uploads"), "");
}
