// Headless Chromium, and a tab for each user.

import assert from "node:assert/strict";
import axe from "axe-core";
import { type Browser, type Locator, type Page, chromium } from "playwright-core";
import { sh } from "./shell.js";

const WIDE = { width: 1360, height: 860 };
const PHONE = { width: 360, height: 760 };

let browser: Browser | undefined;
/** What no page may ever do: run into an error, break its policy, open a dialog, or load from elsewhere. */
export const offences: string[] = [];

export async function closeBrowser(): Promise<void> {
  await browser?.close();
}

export class Tab {
  static readonly all: Tab[] = [];

  private constructor(
    readonly page: Page,
    readonly origin: string,
  ) {}

  /** A browser that has not signed in. `others` are the origins that it may be sent to. */
  static async blank(origin: string, options: { others?: string[]; hasScript?: boolean } = {}): Promise<Tab> {
    browser ??= await chromium.launch({
      executablePath: await sh("command -v chromium"),
      args: ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP *.test 127.0.0.1"],
    });
    const javaScriptEnabled = options.hasScript ?? true;
    const context = await browser.newContext({ viewport: WIDE, ignoreHTTPSErrors: true, javaScriptEnabled });
    context.setDefaultTimeout(120_000);
    const page = await context.newPage();
    const allowed = [origin, ...(options.others ?? [])];
    page.on("request", (request) => allowed.includes(new URL(request.url()).origin) || offences.push(request.url()));
    page.on("pageerror", (error) => offences.push(String(error)));
    page.on("dialog", (dialog) => offences.push(`dialog: ${dialog.message()}`));
    page.on("console", (line) => line.text().includes("Content Security Policy") && offences.push(line.text()));
    const tab = new Tab(page, origin);
    Tab.all.push(tab);
    return tab;
  }

  static async byLink(link: string, hasScript = true): Promise<Tab> {
    const tab = await Tab.blank(new URL(link).origin, { hasScript });
    await tab.page.goto(link);
    return tab;
  }

  /** Signs in with the kubeconfig of that name, or else as the hub's administrator. */
  static async of(user?: string, hasScript = true): Promise<Tab> {
    const as = user ? `WINDLASS_KUBECONFIG=${user}.kubeconfig` : "";
    return Tab.byLink(await sh(`${as} windlass console --no-open`), hasScript);
  }

  /** Returns the page's HTTP status. */
  async open(path: string): Promise<number | undefined> {
    return (await this.page.goto(this.origin + path))?.status();
  }

  /** Waits until `text` is shown, with no reloading. */
  async sees(text: string | RegExp, within = "main"): Promise<void> {
    await this.page.locator(within).getByText(text).filter({ visible: true }).first().waitFor();
  }

  async lacks(text: string): Promise<void> {
    assert.ok(!(await this.page.content()).includes(text), `${this.page.url()} has ${text}`);
  }

  control(name: string | RegExp): Locator {
    const [link, button] = (["link", "button"] as const).map((role) => this.page.getByRole(role, { name, exact: true }));
    // One in the page goes before its namesake in the navigation.
    return link.or(button).last();
  }

  /** Clicks a link or a button, and waits for the page that it leads to. */
  async go(name: string | RegExp): Promise<void> {
    const control = this.control(name);
    await control.waitFor();
    await Promise.all([this.page.waitForEvent("load"), control.click()]);
  }

  field(label: string | RegExp): Locator {
    return this.page.getByLabel(label, { exact: true });
  }

  /** What is said beside a field, as a screen reader finds it. */
  async errorOf(label: string | RegExp): Promise<string> {
    const field = this.field(label);
    assert.equal(await field.getAttribute("aria-invalid"), "true", `${label} is not marked`);
    return this.page.locator(`[id="${await field.getAttribute("aria-describedby")}"]`).innerText();
  }

  /** The command that a plan shows. */
  command(): Promise<string> {
    return this.page.getByRole("group", { name: "Command", exact: true }).innerText();
  }

  async confirm(name: string, button: string): Promise<void> {
    await this.field(/To go on, type/).fill(name);
    await this.go(button);
  }

  /** Sends a form as a page of the console could, whatever buttons it has. Returns the status. */
  post(path: string, fields: Record<string, string> = {}): Promise<number> {
    const send = async ([path, fields]: readonly [string, Record<string, string>]) =>
      (await fetch(path, { method: "POST", body: new URLSearchParams(fields) })).status;
    return this.page.evaluate(send, [path, fields] as const);
  }

  /**
   * Fails if the page uses an ID twice, has a fault that axe-core finds, or is wider than its window: light and wide, and
   * then dark on a phone. With SCREENSHOTS set to a folder, it does all four, and leaves a picture of each.
   */
  async audit(name: string): Promise<void> {
    const folder = process.env.SCREENSHOTS;
    const usual = [["light", WIDE], ["dark", PHONE]] as const;
    const looks = folder ? ([...usual, ["dark", WIDE], ["light", PHONE]] as const) : usual;
    const ids = await this.page.evaluate(() => [...document.querySelectorAll("[id]")].map(({ id }) => id));
    assert.deepEqual(ids.filter((id, place) => ids.indexOf(id) !== place), [], `${name} uses an ID twice`);
    await this.page.evaluate(axe.source);
    for (const [colorScheme, size] of looks) {
      await this.page.emulateMedia({ colorScheme, reducedMotion: "reduce" });
      await this.page.setViewportSize(size);
      const look = `${name}-${size.width}-${colorScheme}`;
      if (folder) await this.page.screenshot({ path: `${folder}/${look}.png`, fullPage: true, caret: "initial" });
      const { faults, excess } = await this.page.evaluate(async () => {
        const inPage = (globalThis as unknown as { axe: typeof axe }).axe;
        const rules = { "target-size": { enabled: true } };
        const { violations } = await inPage.run({ rules, resultTypes: ["violations"], preload: false });
        const faults = violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`));
        return { faults, excess: document.documentElement.scrollWidth - innerWidth };
      });
      assert.deepEqual(faults, [], look);
      assert.ok(excess <= 0, `${look} is ${excess} pixels too wide`);
    }
    await this.page.emulateMedia({ colorScheme: "light" });
    await this.page.setViewportSize(WIDE);
  }
}
