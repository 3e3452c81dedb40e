import assert from "node:assert/strict";
import { after, before, describe, it } from "node:test";
import type { Transport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { codeSuite } from "./code.js";
import { execSuite } from "./exec.js";
import { baseURL, client, connect, http, patience, setting, sprite, token } from "./harness.js";
import { limitsSuite } from "./limits.js";
import { otherSuites } from "./others.js";
import { scenario } from "./scenario.js";
import { call, sh, succeeded } from "./tools.js";

function stdio(bearer: string): Transport {
  const env = { ROOST_URL: baseURL, ROOST_TOKEN: bearer, ROOST_CONFIG: "/dev/null" };
  return new StdioClientTransport({ command: setting("ROOST_PROGRAM"), args: ["mcp"], env, stderr: "ignore" });
}

describe("MCP", () => {
  before(() => call(client, "create_sprite", { name: sprite, memory_mb: 512, wait_for_capacity: true }));
  after(() => client.close());

  describe("transports", patience, () => {
    it("does an agent's work over HTTP", () => scenario(client, "http-"));

    it("does it over stdio", async (t) => {
      const bridged = await connect(stdio(token));
      t.after(() => bridged.close());
      assert.deepEqual([bridged.getInstructions(), await bridged.listTools()], [client.getInstructions(), await client.listTools()]);
      await scenario(bridged, "stdio-");
    });

    for (const transport of [http, stdio]) {
      it(`speaks the latest protocol over ${transport.name}`, async (t) => {
        const latest = await connect(transport(token), "latest");
        t.after(() => latest.close());
        assert.equal(await sh(latest, sprite, "hostname"), `${sprite}\n`);
      });
    }

    it("says that the token is refused", () => assert.rejects(connect(stdio("wrong")), /token.*ROOST_TOKEN/));
  });

  execSuite();
  codeSuite();
  otherSuites();
  limitsSuite();

  it("has seen every tool succeed", async () => {
    const { tools } = await client.listTools();
    assert.deepEqual([...succeeded].sort(), tools.map((tool) => tool.name).sort());
  });
});
