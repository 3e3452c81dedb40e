import assert from "node:assert/strict";
import { once } from "node:events";
import { get, type IncomingMessage } from "node:http";
import { text } from "node:stream/consumers";
import { describe, it } from "node:test";
import { assertHas, baseURL, client, collect, patience, putToSleep, suiteSprite, token } from "./harness.js";

describe("a sprite's URL", patience, () => {
  const sprite = suiteSprite("site");

  // Not every resolver knows the names under localhost, so this dials the server itself.
  async function visit(headers: Record<string, string> = {}): Promise<string | number | undefined> {
    const { host } = new URL((await client.getSprite(sprite.name)).url ?? "");
    const [response] = (await once(get(`${baseURL}/page.txt`, { headers: { ...headers, host }, agent: false }), "response")) as [IncomingMessage];
    const body = await text(response);
    return response.statusCode === 200 ? body : response.statusCode;
  }

  it("needs the token, and wakes the sprite for its service", async () => {
    await sprite.filesystem("/home/sprite").writeFile("page.txt", "served");
    await collect(await sprite.createService("web", { cmd: "python3", args: ["-m", "http.server", "3000"], httpPort: 3000 }, "10ms"));
    await putToSleep(sprite, "stop");
    assert.equal(await visit(), 401);
    assert.equal(await visit({ Authorization: `Bearer ${token}` }), "served");
  });

  it("is made public, and private again", async () => {
    await sprite.updateURLSettings({ auth: "public" });
    assert.equal(await visit(), "served");
    await client.updateURLSettings(sprite.name, { auth: "sprite", privateAccess: "admins" });
    assertHas(await client.getSprite(sprite.name), { urlSettings: { auth: "sprite", privateAccess: "admins" } });
    assert.equal(await visit(), 401);
    await assert.rejects(sprite.updateURLSettings({ auth: "open" }), { statusCode: 400 });
  });
});
