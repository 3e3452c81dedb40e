// What the interpreter's areas share.

import assert from "node:assert/strict";
import { inflateSync } from "node:zlib";
import type { Execution, RunCodeOpts, Sandbox } from "@e2b/code-interpreter";

export type RunOptions = RunCodeOpts & { language?: string; context?: Awaited<ReturnType<Sandbox["createCodeContext"]>> };

/** Runs code, with time enough for a busy host. After a refusal, the SDK's timer for the request would keep Node from ending. */
export function run(sandbox: Sandbox, code: string, options: RunOptions = {}): Promise<Execution> {
  return sandbox.runCode(code, { timeoutMs: 600_000, requestTimeoutMs: 0, ...options });
}

/** Runs code that must succeed, and returns the text of its last expression. */
export async function value(sandbox: Sandbox, code: string, options: RunOptions = {}): Promise<string | undefined> {
  const execution = await run(sandbox, code, options);
  assert.equal(execution.error, undefined);
  return execution.text;
}

export interface Picture {
  width: number;
  height: number;
  /** The colour of a pixel, as rrggbb. */
  at(x: number, y: number): string;
}

function predict(filter: number, left: number, above: number, corner: number): number {
  const guess = left + above - corner;
  const [nearest = 0] = [left, above, corner].sort((a, b) => Math.abs(guess - a) - Math.abs(guess - b));
  return [0, left, above, (left + above) >> 1, nearest][filter] ?? assert.fail(`the PNG has the filter ${filter}`);
}

/** Decodes a PNG as matplotlib writes it: RGBA, 8 bits each, not interlaced. */
export function decodePNG(base64: string | undefined): Picture {
  const file = Buffer.from(base64 ?? "", "base64");
  assert.deepEqual([file.toString("latin1", 1, 4), file[24], file[25], file[28]], ["PNG", 8, 6, 0]);
  const [width, height] = [file.readUInt32BE(16), file.readUInt32BE(20)];
  const parts: Buffer[] = [];
  for (let at = 8; at < file.length; at += 12 + file.readUInt32BE(at)) {
    if (file.toString("latin1", at + 4, at + 8) === "IDAT") parts.push(file.subarray(at + 8, at + 8 + file.readUInt32BE(at)));
  }
  const rows = inflateSync(Buffer.concat(parts));
  const stride = 1 + 4 * width;
  assert.equal(rows.length, stride * height);
  const byte = (y: number, i: number): number => (y < 0 || i < 1 ? 0 : rows.readUInt8(y * stride + i));
  for (let y = 0; y < height; y++) {
    const filter = rows.readUInt8(y * stride);
    for (let i = 1; i < stride; i++) {
      rows[y * stride + i] = byte(y, i) + predict(filter, byte(y, i - 4), byte(y - 1, i), byte(y - 1, i - 4));
    }
  }
  return { width, height, at: (x, y) => rows.toString("hex", y * stride + 1 + 4 * x, y * stride + 4 + 4 * x) };
}
