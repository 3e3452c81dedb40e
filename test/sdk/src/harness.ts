import assert from "node:assert/strict";
import { once } from "node:events";
import type { Readable } from "node:stream";
import { after, before } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { SpritesClient, type Sprite, type SpriteCommand } from "@fly/sprites";
import { WebSocket } from "undici";

// Node has its own from version 22.
if (!("WebSocket" in globalThis)) Object.assign(globalThis, { WebSocket });

function setting(name: string): string {
  return process.env[name] ?? assert.fail(`${name} is not set; run these tests with go test`);
}

export const baseURL = setting("ROOST_URL");
export const token = setting("ROOST_TOKEN");
export const client = new SpritesClient(token, { baseURL });

/** Bounds a suite. It suits a busy host. */
export const patience = { timeout: 300_000 };

/** A machine that lasts as long as the calling suite. */
export function suiteSprite(name: string): Sprite {
  before(() => client.createSprite(name, { ramMB: 512 }));
  after(() => client.deleteSprite(name));
  return client.sprite(name);
}

/** Runs a script that must succeed, and returns its trimmed output. */
export async function sh(sprite: Sprite, script: string): Promise<string> {
  return (await sprite.execFile("sh", ["-c", script])).stdout.toString().trim();
}

/** Does what Sprites does by itself, and so has no call for. */
export async function putToSleep(sprite: Sprite, how: "pause" | "hibernate" | "stop"): Promise<void> {
  const headers = { Authorization: `Bearer ${token}` };
  const response = await fetch(`${baseURL}/v1/sprites/${sprite.name}/${how}`, { method: "POST", headers });
  assert.equal(response.status, 200, await response.text());
}

export async function collect<T>(stream: AsyncIterable<T>): Promise<T[]> {
  const all: T[] = [];
  for await (const item of stream) all.push(item);
  return all;
}

/** Is collect by way of a stream's own processAll. */
export async function processed<T>(stream: { processAll(handler: (item: T) => void): Promise<void> }): Promise<T[]> {
  const all: T[] = [];
  await stream.processAll((item) => all.push(item));
  return all;
}

/** Reads up to the first item that is wanted, and leaves the stream open. */
export async function find<T>(stream: { next(): Promise<T | null> }, wanted: (item: T) => boolean): Promise<T> {
  for (let item = await stream.next(); item !== null; item = await stream.next()) {
    if (wanted(item)) return item;
  }
  return assert.fail(`the stream ended before ${wanted.toString()}`);
}

export async function eventually(happened: () => boolean | Promise<boolean>): Promise<void> {
  const deadline = Date.now() + 90_000;
  while (!(await happened())) {
    assert.ok(Date.now() < deadline, `gave up waiting for ${happened.toString()}`);
    await sleep(20);
  }
}

/** Gathers a stream's text. The function that it returns waits for a piece of that. */
export function transcript(stream: Readable): (piece: string) => Promise<void> {
  let text = "";
  stream.on("data", (data: Buffer) => (text += data.toString()));
  return (piece) => eventually(() => text.includes(piece));
}

export async function spawned(command: SpriteCommand): Promise<SpriteCommand> {
  await once(command, "spawn");
  return command;
}

/** Checks the fields that are expected, and no others. */
export function assertHas<T extends object>(actual: T | null | undefined, expected: Partial<T>): void {
  assert.ok(actual);
  assert.deepEqual(Object.fromEntries(Object.keys(expected).map((key) => [key, actual[key as keyof T]])), expected);
}

export function assertRecent(time: Date | undefined): void {
  assert.ok(time && Math.abs(Date.now() - time.getTime()) < 3_600_000, `${String(time)} is not about now`);
}
