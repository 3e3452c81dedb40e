import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { describe, it } from "node:test";
import { ConnectionConfig, Sandbox } from "e2b";
import { allowPort, allows, refused } from "../fence.js";
import { baseURL, patience } from "../harness.js";

describe("the fence around these tests", patience, () => {
  it("allows no other host, even at the server's port", () => {
    const port = Number(new URL(baseURL).port);
    assert.ok(allows("127.0.0.1", port) && allows("3000-abc.localhost", port));
    for (const host of ["api.example.com", "localhost.example.com", "127.0.0.2"]) assert.ok(!allows(host, port), host);
  });

  it("stops the SDK and fetch short of a listener that is not allowed", async (t) => {
    let connections = 0;
    const decoy = createServer((_, response) => response.setHeader("Connection", "close").end("[]"));
    decoy.on("connection", () => connections++).listen(0, "127.0.0.1");
    t.after(() => decoy.close());
    await once(decoy, "listening");
    const { port } = decoy.address() as AddressInfo;

    for (const apiUrl of [`http://127.0.0.1:${port}`, `https://localhost:${port}`]) {
      await assert.rejects(Sandbox.connect("none", { apiUrl, retries: 0 }));
      await assert.rejects(fetch(apiUrl));
    }
    assert.equal(connections, 0);
    assert.deepEqual(new Set(refused.splice(0)), new Set([`127.0.0.1:${port}`, `localhost:${port}`]));

    allowPort(port);
    assert.equal(await (await fetch(`http://any.localhost:${port}`)).text(), "[]");
  });
});

it("serves a client that names an integration", patience, async (t) => {
  ConnectionConfig.setIntegration("wrapper/1.0");
  t.after(() => {
    ConnectionConfig.setIntegration(undefined);
  });
  assert.match(new ConnectionConfig().headers?.["User-Agent"] ?? "", /wrapper\/1\.0/);
  assert.deepEqual(await Sandbox.list().nextItems(), []);
});
