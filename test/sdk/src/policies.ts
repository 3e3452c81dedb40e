import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { assertHas, patience, sh, suiteSprite } from "./harness.js";

describe("policies", patience, () => {
  const sprite = suiteSprite("policies");

  it("take privileges away, and give them back", async () => {
    assert.ok(!(await sprite.getPrivilegesPolicy()).noNewPrivileges);
    await sprite.updatePrivilegesPolicy({ profile: "standard", noNewPrivileges: true });
    assertHas(await sprite.getPrivilegesPolicy(), { profile: "standard", noNewPrivileges: true });
    await assert.rejects(sprite.exec("sudo id -u"), { name: "ExecError" });
    await sprite.deletePrivilegesPolicy();
    assert.equal(await sh(sprite, "sudo id -u"), "0");
  });

  it("filter the network, and stop filtering", async () => {
    assert.deepEqual(await sprite.getNetworkPolicy(), { rules: [] });
    await sprite.updateNetworkPolicy({ rules: [{ include: "defaults" }, { domain: "*.Example.com.", action: "allow" }] });
    const policy = { rules: [{ include: "defaults" }, { domain: "*.example.com", action: "allow" }] };
    assert.deepEqual(await sprite.getNetworkPolicy(), policy);
    assert.deepEqual(JSON.parse(await sh(sprite, "cat /.sprite/policy/network.json")), policy);
    assert.equal(await sh(sprite, `node -e 'dns.resolve4("other.test", (e) => console.log(e.code))'`), "EREFUSED");
    await assert.rejects(sprite.updateNetworkPolicy({ rules: [{ domain: "https://example.com", action: "allow" }] }), /Invalid policy/);
    await sprite.updateNetworkPolicy({ rules: [] });
    assert.deepEqual(await sprite.getNetworkPolicy(), { rules: [] });
  });

  it("limit memory, and lift the limit", async () => {
    const hold = (seconds: number) => sprite.execFile("perl", ["-e", `$x .= "x" x 2**20 for 1..200; sleep ${seconds}`]);
    assert.deepEqual(await sprite.getResourcesPolicy(), { memory: undefined });
    await sprite.updateResourcesPolicy({ memory: { limitMB: 128 } });
    assertHas((await sprite.getResourcesPolicy()).memory, { limitMB: 128 });
    await assert.rejects(hold(60), { exitCode: 137 });
    await sprite.deleteResourcesPolicy();
    assert.deepEqual(await sprite.getResourcesPolicy(), { memory: undefined });
    assert.equal((await hold(1)).exitCode, 0);
  });
});
