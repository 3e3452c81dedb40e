import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { AuthenticationError, Sandbox, SandboxError, Secret, SecretError, SecretNotFoundError } from "e2b";
import { assertHas, assertRecent, failsWith, lasting, makeKey, patience, stranger } from "../harness.js";

describe("secrets", patience, () => {
  it("keeps versions and metadata, and gives no value back", async () => {
    const made = await Secret.create("Model-Key", "first value", { metadata: { team: "données" } });
    assertHas(made, { name: "model-key", version: 1, metadata: { team: "données" }, updatedAt: made.createdAt });
    assertRecent(made.createdAt);
    await failsWith(Secret.create("model-key", "other"), SecretError, /^409: .*already exists/);

    const updated = await Secret.update("MODEL-KEY", "second value");
    assert.deepEqual(updated, { ...made, version: 2, updatedAt: updated.updatedAt });
    assert.deepEqual(await Secret.getInfo(made.secretId), updated);
    await failsWith(Secret.update(made.secretId, "two\nlines"), SecretError, /^400: .*one line/);
    assertHas(await Secret.update(made.secretId, "third value", { metadata: {} }), { version: 3, metadata: {} });

    assert.equal(await Secret.exists("model-key"), true);
    assert.equal(await Secret.destroy("model-key"), true);
    assert.equal(await Secret.destroy(made.secretId), false);
    assert.equal(await Secret.exists("model-key"), false);
    await failsWith(Secret.getInfo("model-key"), SecretNotFoundError);
    await failsWith(Secret.update("model-key", "value"), SecretNotFoundError);
  });

  it("lists in pages while secrets go", async () => {
    for (const name of ["c", "a", "b"]) await Secret.create(name, "value");
    const pages: string[][] = [];
    for (const list = Secret.list({ limit: 2 }); list.hasNext; ) {
      const names = (await list.nextItems()).map((secret) => secret.name);
      pages.push(names);
      for (const name of names) await Secret.destroy(name);
    }
    assert.deepEqual(pages, [["a", "b"], ["c"]]);
    await failsWith(Secret.list({ nextToken: "!" }).nextItems(), SecretError, /^400: /);
  });

  it("is for the admins of one organization", async () => {
    const { secretId } = await Secret.create("guarded", "value");
    assert.deepEqual(await Secret.list(stranger).nextItems(), []);
    await failsWith(Secret.getInfo(secretId, stranger), SecretNotFoundError);
    await failsWith(Secret.update(secretId, "value", stranger), SecretNotFoundError);
    assert.equal(await Secret.destroy(secretId, stranger), false);

    const network = { rules: { "example.com": [{ transform: { headers: { Authorization: `Bearer ${Secret.fill("guarded")}` } } }] } };
    for (const key of [await makeKey({ role: "member" }), await makeKey({ role: "admin", prefix: "ci-" })]) {
      await failsWith(Secret.create("new", "value", key), SecretError, /^403: /);
      await failsWith(Secret.list(key).nextItems(), SecretError, /^403: /);
      await failsWith(Secret.getInfo(secretId, key), SecretError, /^403: /);
      await failsWith(Secret.update(secretId, "value", key), SecretError, /^403: /);
      await failsWith(Secret.destroy(secretId, key), SecretError, /^403: /);
      await failsWith(Sandbox.create({ ...lasting, ...key, network }), SandboxError, /^403: .*names a secret/);
    }
    await failsWith(Secret.getInfo(secretId, { apiKey: "e2b_00" }), AuthenticationError);
    assert.equal((await Secret.getInfo(secretId)).version, 1);
    await Secret.destroy(secretId);
  });

  it("issues no identity tokens", async () => {
    const iam = { tokens: { aws: Secret.iamToken({ audience: "sts.example.com", tokenType: "JWT-SVID" }) } };
    await failsWith(Sandbox.create({ ...lasting, iam }), SandboxError, /^400: .*identity tokens/);
  });
});
