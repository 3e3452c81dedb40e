import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { APIError, SpritesClient } from "@fly/sprites";
import { assertHas, assertRecent, baseURL, client, find, patience, putToSleep, sh, suiteSprite, token } from "./harness.js";
import { sdk } from "./surface.js";

describe("sprites", patience, () => {
  const sprite = suiteSprite("app-a");

  it("creates one with every option, and destroys it", async () => {
    const made = await client.createSprite("made", {
      config: { ramMB: 512, cpus: 1, storageGB: 3, region: "ord" },
      environment: { GREETING: "hello", mixedCase: "kept" },
      labels: ["one", "two"],
      urlSettings: { auth: "public" },
      waitForCapacity: true,
      runtime: "default",
    });
    assertHas(made, { name: "made", status: "running", labels: ["one", "two"], environment: { GREETING: "hello", mixedCase: "kept" } });
    assertHas(made.config, { ramMB: 512, cpus: 1, storageGB: 3 });
    assertHas(made.urlSettings, { auth: "public" });
    assertRecent(made.createdAt);
    assert.ok(made.id && made.organizationName);
    assertHas(await client.getSprite("made"), { id: made.id, organizationName: made.organizationName });
    assert.equal(await sh(made, "echo $GREETING $mixedCase"), "hello kept");

    await made.destroy();
    await assert.rejects(client.getSprite("made"), { name: "APIError", statusCode: 404, errorCode: "not_found" });
    await assert.rejects(made.delete(), { statusCode: 404 });
  });

  it("takes the runtime dev", async () => {
    const made = await client.createSprite("dev", { ramMB: 512 }, { runtime: "dev" });
    assert.equal(await sh(made, "whoami"), "sprite");
    await made.delete();
  });

  it("reports errors in the SDK's form", async () => {
    await assert.rejects(client.createSprite(sprite.name), (error) => {
      assert.ok(error instanceof APIError);
      assertHas(error, { statusCode: 409, errorCode: "conflict" });
      assert.match(error.message, /already exists/);
      const limits = [error.isRateLimitError(), error.isCreationRateLimited(), error.isConcurrentLimitExceeded(), error.getRetryAfterSeconds()];
      assert.deepEqual(limits, [false, false, false, undefined]);
      return true;
    });
    await assert.rejects(new SpritesClient("wrong", { baseURL }).listSprites(), { statusCode: 401 });
    const response = await fetch(`${baseURL}/v1/sprites/none`, { headers: { Authorization: `Bearer ${token}` } });
    assertHas(sdk.parseAPIError(response.status, await response.text()), { statusCode: 404, errorCode: "not_found" });
  });

  it("replaces and clears labels", async () => {
    assert.deepEqual((await sprite.update({ labels: ["x", "y"] })).labels, ["x", "y"]);
    assert.deepEqual((await client.updateSprite(sprite.name, { urlSettings: { auth: "sprite" } })).labels, ["x", "y"]);
    assert.deepEqual((await sprite.update({ labels: [] })).labels, []);
  });

  it("lists in pages, and watches changes of state", async () => {
    const stream = await client.watchSprites({ prefix: "app-" });
    assertHas(await stream.next(), { name: "app-a", status: "running" });
    assertHas(await stream.next(), { type: "heartbeat" });
    const other = await client.createSprite("app-b", { ramMB: 512 });
    await putToSleep(other, "pause");
    const paused = await find(stream, (event) => event.status === "warm");
    assertHas(paused, { name: "app-b" });
    assertHas(paused.organization, { name: other.organizationName, running: 1, warm: 1, cold: 0 });
    assertRecent(paused.lastWarmingAt);

    const first = await client.listSprites({ prefix: "app-", maxResults: 1, bulkLoad: true });
    assertHas(first, { hasMore: true, running: 1, warm: 1, cold: 0, organizationName: other.organizationName });
    const second = await client.listSprites({ prefix: "app-", maxResults: 100, continuationToken: first.nextContinuationToken });
    assert.equal(second.hasMore, false);
    assert.deepEqual([...first.sprites, ...second.sprites].map((s) => `${s.name} ${s.status}`), ["app-a running", "app-b warm"]);
    assert.deepEqual((await client.listAllSprites("app-")).map((s) => s.name), ["app-a", "app-b"]);
    assert.deepEqual(await client.listAllSprites("none"), []);

    await other.delete();
    for await (const event of stream) if (event.name === "app-b" && event.status === "destroyed") break;
    const limited = await client.watchSprites({ maxResults: 1 });
    const seen: (string | undefined)[] = [];
    await limited.processAll((event) => {
      seen.push(event.name ?? event.type);
      if (event.type === "heartbeat") limited.close();
    });
    assert.deepEqual(seen, ["app-a", "heartbeat"]);
  });

  it("checks, upgrades and restarts", async () => {
    const { id } = await client.getSprite(sprite.name);
    const check = await sprite.check();
    assertHas(check, { spriteName: sprite.name, spriteId: id, status: "healthy", reason: undefined });
    assertRecent(check.checkedAt);

    await sh(sprite, "touch on-disk /dev/shm/in-memory");
    await sprite.upgrade(); // which finds nothing to do
    assert.equal(await sh(sprite, "ls /dev/shm"), "in-memory");
    assertHas(await sprite.restart(), { spriteName: sprite.name, machineId: id });
    assert.equal(await sh(sprite, "ls /dev/shm; ls"), "on-disk");
  });
});
