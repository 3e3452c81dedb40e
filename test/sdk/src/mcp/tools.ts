import assert from "node:assert/strict";
import type { Client } from "@modelcontextprotocol/client";

export type Arguments = Record<string, unknown>;

export interface Command {
  session_id: string;
  status: "running" | "exited";
  exit_code?: number;
  timed_out?: boolean;
  stdout: string;
  stderr: string;
  cursor: string;
  note?: string;
  omitted?: { stream: string; file: string; offset: number; length: number; dropped?: number }[];
}

export interface Content {
  content: string;
  encoding: "text" | "base64";
  size: number;
  next_offset?: number;
}

export interface Sprites {
  sprites: { name: string; parent?: string }[];
  next_continuation_token?: string;
  name_prefix?: string;
}

/** The tools that have answered without an error in this process. */
export const succeeded = new Set<string>();

async function send(client: Client, name: string, args: Arguments): Promise<{ failed: boolean; text: string; data: unknown }> {
  const result = await client.callTool({ name, arguments: args }, { timeout: 300_000 });
  const text = result.content.map((block) => (block.type === "text" ? block.text : "")).join("");
  assert.notEqual(text, "", `${name} has no text`);
  return { failed: result.isError === true, text, data: result.structuredContent };
}

/** Calls a tool that must succeed. Once the client has listed the tools, it holds the result to its schema. */
export async function call<T = Arguments>(client: Client, name: string, args: Arguments): Promise<T> {
  const { failed, text, data } = await send(client, name, args);
  assert.ok(!failed, `${name}: ${text}`);
  succeeded.add(name);
  return data as T;
}

/** Calls a tool that must fail, and returns what it says. */
export async function refusal(client: Client, name: string, args: Arguments): Promise<string> {
  const { failed, text } = await send(client, name, args);
  assert.ok(failed, `${name} succeeded: ${text}`);
  return text;
}

/** Runs a line that must succeed, and returns its output. */
export async function sh(client: Client, sprite: string, cmd: string): Promise<string> {
  const result = await call<Command>(client, "exec", { sprite, cmd, wait: "4m" });
  assert.equal(result.exit_code, 0, result.stderr);
  return result.stdout;
}
