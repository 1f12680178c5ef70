// The command line, in the lab that the Rust test has made.

import { execFile } from "node:child_process";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";

export const HUB = "windlass kubectl --hub --";

/** The standard output of a script that must succeed. */
export async function sh(script: string): Promise<string> {
  const { stdout } = await promisify(execFile)("bash", ["--norc", "-euo", "pipefail", "-c", script], { maxBuffer: 1 << 26 });
  return stdout.trim();
}

/** The same, once it succeeds. */
export async function until(script: string): Promise<string> {
  const deadline = Date.now() + 180_000;
  while (Date.now() < deadline) {
    try {
      return await sh(script);
    } catch {
      await setTimeout(200);
    }
  }
  return sh(script);
}

/** One field of a stored object, as JSONPath gives it. */
export function stored(object: string, path: string): Promise<string> {
  return sh(`${HUB} get ${object} -o jsonpath='{${path}}'`);
}
