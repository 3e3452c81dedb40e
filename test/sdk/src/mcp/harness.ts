import assert from "node:assert/strict";
import { Client, StreamableHTTPClientTransport, type Transport } from "@modelcontextprotocol/client";

export function setting(name: string): string {
  return process.env[name] ?? assert.fail(`${name} is not set; run these tests with go test`);
}

export const baseURL = setting("ROOST_URL");
export const token = setting("ROOST_TOKEN");

/** Bounds a suite. It suits a busy host. */
export const patience = { timeout: 300_000 };

/** The protocol before and since it did away with the handshake. */
export const eras = { handshake: "legacy", latest: { pin: "2026-07-28" } } as const;

export async function connect(transport: Transport, era: keyof typeof eras = "handshake"): Promise<Client> {
  const client = new Client({ name: "roost-tests", version: "1" }, { versionNegotiation: { mode: eras[era] } });
  await client.connect(transport);
  await client.listTools();
  return client;
}

export function http(bearer: string): Transport {
  return new StreamableHTTPClientTransport(new URL("/mcp", baseURL), { requestInit: { headers: { Authorization: `Bearer ${bearer}` } } });
}

export async function makeToken(name: string, limits: { prefix?: string; actions?: string[]; max_machines?: number }): Promise<string> {
  const response = await fetch(`${baseURL}/v1/tokens`, {
    method: "POST",
    headers: { Authorization: `Bearer ${token}` },
    body: JSON.stringify({ name, ...limits }),
  });
  assert.equal(response.status, 201);
  return ((await response.json()) as { token: string }).token;
}

/** The operator, and the machine that the suites share. */
export const client = await connect(http(token));
export const sprite = "shared";
