// What the areas share. Each file in fast/ and slow/ is an area, and runs in a process of
// its own. They take turns on one server, which is emptied of machines and volumes between them.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { after, before } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { Sandbox, type SandboxOpts } from "e2b";
import { setting } from "./fence.js";

export { allowPort } from "./fence.js";

export const baseURL = setting("ROOST_URL");
/** The operator's token. */
export const operatorToken = setting("ROOST_TOKEN");
/** The key that the SDKs use unless told otherwise: an admin's, in the organization "default". */
export const apiKey = setting("E2B_API_KEY");
/** Options that make a call an admin's of the organization "other". */
export const stranger = { apiKey: setting("ROOST_TEST_OTHER_KEY") };
export const isolation = setting("ROOST_TEST_ISOLATION") as "gvisor" | "vm";

/** Bounds a suite. It suits a busy host. */
export const patience = { timeout: 900_000 };
/** Options for a sandbox that must not run out of time, nor its creation, on a busy host. */
export const lasting = { timeoutMs: 3_000_000, requestTimeoutMs: 600_000 };

/** Calls roost's own API, which must agree. */
export async function rest<T = unknown>(method: string, path: string, body?: object, token = operatorToken): Promise<T> {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const response = await fetch(baseURL + path, { method, headers, body: body && JSON.stringify(body) });
  const text = await response.text();
  assert.ok(response.ok, `${method} ${path}: ${response.status} ${text}`);
  return (text ? JSON.parse(text) : undefined) as T;
}

/** Runs the command line as the operator, and returns its trimmed output. */
export async function roost(...args: string[]): Promise<string> {
  return (await promisify(execFile)(setting("ROOST_PROGRAM"), args)).stdout.trim();
}

export interface KeyLimits {
  role?: "viewer" | "member" | "admin";
  actions?: string[];
  prefix?: string;
  labels?: string[];
  max_machines?: number;
}

/** Makes a token in the organization "default". It can be passed as a call's options. */
export async function makeKey(limits: KeyLimits = {}): Promise<{ apiKey: string; revoke: () => Promise<unknown> }> {
  const made = await rest<{ id: string; token: string }>("POST", "/v1/tokens", { name: randomUUID(), ...limits });
  return { apiKey: made.token, revoke: () => rest("DELETE", `/v1/tokens/${made.id}`) };
}

/** Kills the server as "kill -9" does, and starts another at its address. */
export async function restartServer(): Promise<void> {
  const response = await fetch(`${setting("ROOST_TEST_CONTROL")}/restart`, { method: "POST" });
  assert.equal(response.status, 200, await response.text());
}

/** A sandbox that lasts as long as the calling suite. Call the result inside a case. */
export function suiteSandbox(options: SandboxOpts = {}): () => Sandbox {
  let sandbox: Sandbox | undefined;
  before(async () => (sandbox = await Sandbox.create({ ...lasting, ...options })));
  after(() => sandbox?.kill());
  return () => sandbox ?? assert.fail("the suite has no sandbox");
}

/** Runs a script that must succeed, and returns its trimmed output. */
export async function sh(sandbox: Sandbox, script: string, user?: string): Promise<string> {
  return (await sandbox.commands.run(script, { user, timeoutMs: 600_000 })).stdout.trim();
}

/** Checks that a call fails with this very class, and not one derived from it. */
export async function failsWith(call: Promise<unknown>, kind: new (...args: never[]) => Error, message?: RegExp): Promise<void> {
  await assert.rejects(call, (error: Error) => {
    assert.equal(error.constructor, kind, `wanted ${kind.name}, and got ${error.constructor.name}: ${error.message}`);
    if (message) assert.match(error.message, message);
    return true;
  });
}

export async function eventually(happened: () => boolean | Promise<boolean>): Promise<void> {
  const deadline = Date.now() + 180_000;
  while (!(await happened())) {
    assert.ok(Date.now() < deadline, `gave up waiting for ${happened.toString()}`);
    await sleep(50);
  }
}

/** Checks the fields that are expected, and no others. */
export function assertHas<T extends object>(actual: T | null | undefined, expected: Partial<T>): void {
  assert.ok(actual);
  assert.deepEqual(Object.fromEntries(Object.keys(expected).map((key) => [key, actual[key as keyof T]])), expected);
}

export function assertRecent(time: Date | undefined): void {
  assert.ok(time && Math.abs(Date.now() - time.getTime()) < 3_600_000, `${String(time)} is not about now`);
}
