// What the suites of templates share.

import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { Sandbox, Template, type BuildInfo, type BuildOptions, type SandboxOpts, type TemplateClass } from "e2b";
import { lasting, sh } from "../harness.js";

/** Makes a directory with these files. */
export function context(files: Record<string, string>): string {
  const dir = mkdtempSync(join(tmpdir(), "context-"));
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), text);
  }
  return dir;
}

export interface Built extends BuildInfo {
  log: string;
  /** The steps that were taken from the cache, such as "base 1 2". */
  cached: string;
}

export async function build(template: TemplateClass, name: string, options: Omit<BuildOptions, "alias"> = {}): Promise<Built> {
  const lines: string[] = [];
  const building = Template.build(template, name, { cpuCount: 1, memoryMB: 512, onBuildLogs: (entry) => lines.push(entry.message), ...options });
  const info = await building.catch((error: unknown) => {
    // The SDK replaces the stack, which is all that the reporter shows.
    if (error instanceof Error) error.stack = [error.message, ...lines.slice(-20), error.stack].join("\n");
    throw error;
  });
  return { ...info, log: lines.join("\n"), cached: lines.flatMap((line) => /^CACHED \[(\w+)/.exec(line)?.[1] ?? []).join(" ") };
}

/** Runs a script in a new sandbox of a template. */
export async function inside(template: string, script: string, options: SandboxOpts = {}): Promise<string> {
  const sandbox = await Sandbox.create(template, { ...lasting, ...options });
  try {
    return await sh(sandbox, script);
  } finally {
    await sandbox.kill();
  }
}

export async function remove(...names: string[]): Promise<void> {
  for (const name of names) assert.equal(await Sandbox.deleteSnapshot(name), true, name);
}
