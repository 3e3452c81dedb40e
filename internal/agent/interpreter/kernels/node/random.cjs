// A copy of the machine has the state of V8's generator and of OpenSSL's, and Node has no way to
// seed either again. So the usual ways to them draw from the machine's.
"use strict";

const { Buffer } = require("node:buffer");
const crypto = require("node:crypto");
const fs = require("node:fs");

const device = fs.openSync("/dev/urandom", "r");

/** @template {ArrayBufferView} T @param {T} view @returns {T} */
function fill(view) {
  const bytes = new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
  for (let done = 0; done < bytes.length; ) done += fs.readSync(device, bytes.subarray(done));
  return view;
}

function randomUUID() {
  const bytes = fill(Buffer.alloc(16));
  bytes[6] = (bytes.readUInt8(6) & 0x0f) | 0x40;
  bytes[8] = (bytes.readUInt8(8) & 0x3f) | 0x80;
  return bytes.toString("hex").replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

/** Comes before any cell, which may keep these functions. Node's own still check the arguments. */
function replaceCrypto() {
  const { randomBytes, webcrypto } = crypto;
  const getRandomValues = webcrypto.getRandomValues.bind(webcrypto);
  Object.assign(webcrypto, { randomUUID, getRandomValues: (/** @type {Uint8Array} */ view) => fill(getRandomValues(view)) });
  Object.assign(crypto, {
    randomUUID,
    /** @param {number} size @param {(error: Error | null, bytes: Buffer) => void} [callback] */
    randomBytes(size, callback) {
      if (!callback) return fill(randomBytes(size));
      randomBytes(size, (error, bytes) => callback(error, error ? bytes : fill(bytes)));
      return undefined;
    },
  });
}

/** Comes after each copy. Until then, V8's generator is quicker. */
function replaceMath() {
  const pool = Buffer.alloc(6 * 4096);
  let used = pool.length;
  Math.random = function random() {
    if (used === pool.length) {
      fill(pool);
      used = 0;
    }
    used += 6;
    return pool.readUIntLE(used - 6, 6) / 2 ** 48;
  };
}

module.exports = { replaceCrypto, replaceMath };
