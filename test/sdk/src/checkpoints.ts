import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { assertHas, assertRecent, collect, patience, processed, sh, suiteSprite } from "./harness.js";

describe("checkpoints", patience, () => {
  const sprite = suiteSprite("checkpoints");
  const ids = async (history?: string) => (await sprite.listCheckpoints(history)).map((c) => c.id);

  it("creates and lists them", async () => {
    assert.deepEqual(await ids(), []);
    await sh(sprite, "echo first >file");
    assert.deepEqual((await collect(await sprite.createCheckpoint("the first"))).map((m) => m.data), ["  ID: v1", "Checkpoint v1 created"]);
    await sh(sprite, "echo second >file");
    assert.equal((await processed(await sprite.createCheckpoint())).at(-1)?.type, "complete");

    assert.deepEqual([await ids(), await ids("v1")], [["v1", "v2"], ["v2"]]);
    const first = await sprite.getCheckpoint("v1");
    assertHas(first, { id: "v1", comment: "the first", isAuto: false });
    assertRecent(first.createTime);
    assertHas(await sprite.getCheckpoint("v2"), { sourceId: "v1" });
    await assert.rejects(sprite.getCheckpoint("v9"), /Checkpoint not found/);
  });

  it("restores them", async () => {
    assert.equal((await collect(await sprite.restoreCheckpoint("v1"))).at(-1)?.type, "complete");
    assert.equal(await sh(sprite, "cat file"), "first");
    assert.equal((await processed(await sprite.restoreCheckpoint("v2"))).at(-1)?.type, "complete");
    assert.equal(await sh(sprite, "cat file"), "second");
    await assert.rejects(sprite.restoreCheckpoint("v9"), /status 404/);
  });
});
