import assert from "node:assert/strict";
import type { ExecutionError, Sandbox } from "@e2b/code-interpreter";
import { run, type RunOptions } from "../../code.js";

/** Runs code that must succeed, and returns its stdout. */
export async function printed(sandbox: Sandbox, code: string, options: RunOptions = {}): Promise<string> {
  const { error, logs } = await run(sandbox, code, options);
  assert.equal(error, undefined);
  return logs.stdout.join("");
}

/** Runs code that must fail. */
export async function raised(sandbox: Sandbox, code: string, options: RunOptions = {}): Promise<ExecutionError> {
  return (await run(sandbox, code, options)).error ?? assert.fail(`${code} did not fail`);
}
