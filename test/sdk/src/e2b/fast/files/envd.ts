// Requests that the JavaScript SDK does not make, and the Python SDK does.

import assert from "node:assert/strict";
import type { Sandbox } from "e2b";
import { baseURL } from "../../harness.js";

/** The headers with which the SDKs reach a sandbox. */
export function headersOf(sandbox: Sandbox): Record<string, string> {
  const { envdAccessToken } = sandbox as unknown as { envdAccessToken: string };
  return { "E2b-Sandbox-Id": sandbox.sandboxId, "E2b-Sandbox-Port": "49983", "X-Access-Token": envdAccessToken };
}

/** Calls a method of filesystem.Filesystem. */
export function post(sandbox: Sandbox, method: string, request: object, headers = headersOf(sandbox)): Promise<Response> {
  return fetch(`${baseURL}/filesystem.Filesystem/${method}`, {
    method: "POST",
    headers: { ...headers, "Content-Type": "application/json", "Connect-Protocol-Version": "1" },
    body: JSON.stringify(request),
  });
}

async function call<T>(sandbox: Sandbox, method: string, request: object): Promise<T> {
  const response = await post(sandbox, method, request);
  const text = await response.text();
  assert.equal(response.status, 200, text);
  return JSON.parse(text) as T;
}

/** Starts a watcher that is polled. */
export async function createWatcher(sandbox: Sandbox, path: string, recursive = false): Promise<string> {
  return (await call<{ watcherId: string }>(sandbox, "CreateWatcher", { path, recursive })).watcherId;
}

/** Returns a watcher's new events, each like "CREATE name". */
export async function poll(sandbox: Sandbox, watcherId: string): Promise<string[]> {
  const { events = [] } = await call<{ events?: { name: string; type: string }[] }>(sandbox, "GetWatcherEvents", { watcherId });
  return events.map(({ type, name }) => `${type.replace("EVENT_TYPE_", "")} ${name}`);
}

/** Returns the status and the code of a failure. */
export async function refusal(request: Promise<Response>): Promise<string> {
  const response = await request;
  return `${response.status} ${((await response.json()) as { code: string | number }).code}`;
}
