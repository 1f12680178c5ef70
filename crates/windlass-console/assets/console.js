// Keeps a page up to date, and adds the few things that HTML cannot do. The server renders everything.
"use strict";

const root = document.documentElement;
root.dataset.scripted = "";
// It is set before the page is first drawn.
if (localStorage.theme) root.dataset.theme = localStorage.theme;

/** In a request, the digest of what is shown. The server answers once it has something else. */
const HAS = "Windlass-Has";
/** The server answers within 25 seconds, even with no news. */
const PATIENCE_MS = 40_000;

/** By how many milliseconds the hub's clock is ahead of this one. */
let clockOffset = 0;
let isPaused = false;
/** Aborted when the requests under way are no longer the right ones. */
let change = new AbortController();

function startOver() {
  change.abort();
  change = new AbortController();
}

/**
 * Waits that long, or until `signal` is aborted.
 * @param {number} milliseconds
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
function rest(milliseconds, signal) {
  const end = AbortSignal.any([signal, AbortSignal.timeout(milliseconds)]);
  return new Promise((resolve) => (end.aborted ? resolve() : end.addEventListener("abort", () => resolve())));
}

/** @param {ParentNode} within */
function showTimes(within) {
  /** @type {[string, number][]} */
  const units = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];
  for (const time of within.querySelectorAll("time")) {
    const seconds = (Date.now() + clockOffset - Date.parse(time.dateTime)) / 1000;
    const [unit, size] = units.find(([, size]) => Math.abs(seconds) >= 2 * size) ?? ["s", 1];
    const amount = `${Math.round(Math.abs(seconds) / size)} ${unit}`;
    let text = seconds < 0 ? `in ${amount}` : `${amount} ago`;
    if (Math.abs(seconds) < 5) text = "just now";
    if (time.hasAttribute("data-length")) text = `for ${amount}`;
    if (time.textContent !== text) time.textContent = text;
  }
}

/** @param {Element | null} log */
function isScrolledBack(log) {
  return log?.hasAttribute("data-tail") && log.scrollHeight - log.scrollTop - log.clientHeight >= 40;
}

/**
 * Gives `shown` the children of `wanted`. Nodes that stay are kept, and with them the focus and what has been typed.
 * @param {Node} shown
 * @param {Node} wanted
 */
function morphChildren(shown, wanted) {
  const idOf = (/** @type {Node} */ node) => (node instanceof Element ? node.id : "");
  const byId = new Map([...shown.childNodes].map((node) => [idOf(node), node]));
  let next = shown.firstChild;
  for (const child of [...wanted.childNodes]) {
    const twin = idOf(child) ? byId.get(idOf(child)) : next;
    if (!twin || twin.nodeName !== child.nodeName || idOf(twin) !== idOf(child)) {
      shown.insertBefore(child, next);
      continue;
    }
    if (twin === next) next = next.nextSibling;
    else shown.insertBefore(twin, next);
    morph(twin, child);
  }
  while (next?.nextSibling) next.nextSibling.remove();
  next?.remove();
}

/**
 * @param {Node} shown
 * @param {Node} wanted
 */
function morph(shown, wanted) {
  if (!(shown instanceof Element && wanted instanceof Element)) {
    if (shown.nodeValue !== wanted.nodeValue) shown.nodeValue = wanted.nodeValue;
    return;
  }
  // One follows a source of its own, and the other is a log that someone has scrolled back in.
  if (shown.hasAttribute("data-source") || isScrolledBack(shown)) return;
  if (shown instanceof HTMLDetailsElement) wanted.toggleAttribute("open", shown.open);
  for (const { name } of [...shown.attributes]) if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of wanted.attributes) if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  const chosen = wanted instanceof HTMLSelectElement ? wanted.value : "";
  morphChildren(shown, wanted);
  if (shown instanceof HTMLSelectElement && shown !== document.activeElement) shown.value = chosen;
  if (shown.hasAttribute("data-tail")) shown.scrollTop = shown.scrollHeight;
}

/** Elements that the script has seen to. */
const known = new WeakSet();

/** Starts to follow each new region, and scrolls each new log to its end. */
function adopt() {
  for (const element of document.querySelectorAll("[data-follow], [data-tail]")) {
    if (known.has(element) || !(element instanceof HTMLElement)) continue;
    known.add(element);
    if (element.dataset.follow) void follow(element);
    else element.scrollTop = element.scrollHeight;
  }
}

/**
 * Asks once for news of a region, and shows it.
 * @param {HTMLElement} region
 * @param {AbortSignal} signal
 */
async function refresh(region, signal) {
  const response = await fetch(region.dataset.source ?? location.href, {
    headers: { [HAS]: region.dataset.has ?? "none" },
    // Chromium would otherwise hold up a reload of the same address until this is answered.
    cache: "no-store",
    signal: AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]),
  });
  if (response.status === 401) return location.reload();
  if (response.status >= 500) throw new Error(`the hub answers ${response.status}`);
  const offset = Date.parse(response.headers.get("Date") ?? "") - Date.now();
  clockOffset = Math.abs(offset) > 5000 ? offset : 0;
  const digest = response.headers.get(HAS);
  if (!digest) return;
  const wanted = document.createElement("template");
  wanted.innerHTML = await response.text();
  showTimes(wanted.content);
  const focused = document.activeElement;
  morphChildren(region, wanted.content);
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
  region.dataset.has = isScrolledBack(region.querySelector("[data-tail]")) ? "behind" : digest;
  adopt();
}

/** @param {HTMLElement} region */
async function follow(region) {
  const away = region.dataset.source ? null : document.getElementById("away");
  while (region.isConnected) {
    const { signal } = change;
    // A browser has only six connections to a server, so a tab that is not seen holds none.
    if (document.hidden || (isPaused && region.dataset.has)) {
      await rest(PATIENCE_MS, signal);
      continue;
    }
    let pause = Math.max(100, Number(region.dataset.follow) * 1000);
    try {
      await refresh(region, signal);
      away?.toggleAttribute("hidden", true);
    } catch {
      if (signal.aborted) continue;
      // Without a digest, the next request is answered at once. Only if that fails too is the hub away.
      away?.toggleAttribute("hidden", region.dataset.has !== undefined);
      delete region.dataset.has;
      pause = 1000;
    }
    await rest(pause, signal);
  }
}

document.addEventListener("visibilitychange", startOver);

// A filter goes into the address as it is typed, and the page follows the address.
document.addEventListener("input", ({ target }) => {
  const form = target instanceof Element ? target.closest("form[data-filter]") : null;
  if (!(form instanceof HTMLFormElement)) return;
  const filled = [...new FormData(form)].filter(([, value]) => value).map(([name, value]) => [name, String(value)]);
  const query = new URLSearchParams(filled).toString();
  history.replaceState(null, "", location.pathname + (query && `?${query}`));
  delete document.getElementById("page")?.dataset.has;
  startOver();
});

document.addEventListener("click", async ({ target }) => {
  const button = target instanceof Element ? target.closest("button") : null;
  if (button?.id === "theme") {
    const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    localStorage.theme = root.dataset.theme = isDark ? "light" : "dark";
  } else if (button?.id === "pause") {
    isPaused = !isPaused;
    button.setAttribute("aria-pressed", String(isPaused));
    startOver();
  } else if (button?.hasAttribute("data-copy") && button.firstChild) {
    await navigator.clipboard.writeText(button.previousElementSibling?.textContent ?? "");
    button.firstChild.nodeValue = "Copied";
  }
});

// A plan or a deed may take a while. The button says so, and a second click does nothing.
document.addEventListener("submit", (event) => {
  const button = event.submitter;
  if (!button?.dataset.busy) return;
  if (button.hasAttribute("aria-disabled")) return event.preventDefault();
  const label = button.textContent;
  button.setAttribute("aria-disabled", "true");
  button.textContent = button.dataset.busy;
  const restore = () => {
    button.removeAttribute("aria-disabled");
    button.textContent = label;
  };
  addEventListener("pageshow", restore, { once: true });
});

/** @param {HTMLInputElement} input */
function takeDrops(input) {
  const largest = Number(input.form?.dataset.largest);
  const checkSize = () => {
    const size = [...(input.files ?? [])].reduce((sum, file) => sum + file.size, 0);
    input.setCustomValidity(size > largest ? "That is too large. Run `windlass doctor` on it instead." : "");
  };
  input.addEventListener("change", checkSize);
  for (const type of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
    document.addEventListener(type, (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      input.parentElement?.toggleAttribute("data-over", type === "dragover");
      if (type !== "drop") return;
      input.files = event.dataTransfer.files;
      checkSize();
      input.form?.requestSubmit(input.form.querySelector("button"));
    });
  }
}

document.addEventListener("DOMContentLoaded", () => {
  showTimes(document);
  setInterval(() => isPaused || showTimes(document), 1000);
  adopt();
  setTimeout(() => document.querySelector(".outcome")?.remove(), 12_000);
  // Going back to the answer to a form then opens the form, and does not send it again.
  if (document.querySelector(".sheet")) history.replaceState(null, "", location.href);
  const mistake = document.querySelector("[aria-invalid]");
  if (mistake instanceof HTMLElement) mistake.focus();
  const files = document.querySelector("input[type=file]");
  if (files instanceof HTMLInputElement) takeDrops(files);
});
