// Keeps this process from connecting to anything but the test's own servers. The SDKs
// fall back on E2B's hosts when a setting is missing, and would take the key there.

import assert from "node:assert/strict";
import { Socket, type LookupFunction, type TcpSocketConnectOpts } from "node:net";

export function setting(name: string): string {
  return process.env[name] ?? assert.fail(`${name} is not set; run these tests with go test`);
}

const server = new URL(setting("ROOST_URL"));
for (const name of ["E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL"]) assert.equal(setting(name), server.origin);
assert.equal(setting("E2B_DOMAIN"), `localhost:${server.port}`);
assert.equal(process.env.E2B_DEBUG, undefined);

const ports = new Set([server, new URL(setting("ROOST_TEST_CONTROL"))].map((url) => Number(url.port)));

/** Lets connections through to a port of loopback, on which the test itself listens. */
export function allowPort(port: number): void {
  ports.add(port);
}

export function allows(host: string, port: number): boolean {
  return ports.has(port) && (host === "127.0.0.1" || host === "localhost" || host.endsWith(".localhost"));
}

/** The addresses that were refused. */
export const refused: string[] = [];

// Not every resolver knows the names under localhost, and none is asked.
const loopback: LookupFunction = (_name, options, found) => {
  if (options.all) process.nextTick(found, null, [{ address: "127.0.0.1", family: 4 }]);
  else process.nextTick(found, null, "127.0.0.1", 4);
};

type Connect = (this: Socket, ...args: unknown[]) => Socket;
const connect = Reflect.get(Socket.prototype, "connect") as Connect;

// Every client of Node's ends here, with or without TLS. net.connect passes its arguments as one array.
const fenced: Connect = function (...args) {
  const [target, connected] = args.flat();
  const options = (typeof target === "object" ? target : {}) as Partial<TcpSocketConnectOpts> & { path?: string | null };
  const host = options.host ?? "localhost";
  if (!options.path && allows(host, Number(options.port))) return connect.call(this, { ...options, lookup: loopback }, connected);
  const address = options.path ?? `${host}:${String(options.port)}`;
  refused.push(address);
  process.nextTick(() => this.destroy(new Error(`${address} is not a server of this test`)));
  return this;
};
Socket.prototype.connect = fenced;
