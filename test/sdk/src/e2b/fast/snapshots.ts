import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { AuthenticationError, Sandbox, SandboxError, SandboxNotFoundError, Template, TemplateError, type SnapshotInfo } from "e2b";
import { baseURL, failsWith, isolation, lasting, makeKey, patience, roost, sh, stranger, suiteSandbox } from "../harness.js";
import { inside, remove } from "../templates/building.js";
import { headersOf } from "./files/envd.js";

const ids = (snapshots: SnapshotInfo[]): string[] => snapshots.map((snapshot) => snapshot.snapshotId);

describe("snapshots", patience, () => {
  const source = suiteSandbox({
    envs: { KEPT: "source", REPLACED: "source" }, metadata: { of: "source" },
    network: { denyOut: ["0.0.0.0/0"], rules: { "api.test": [{ transform: { headers: { Authorization: "of the source" } } }] } },
  });
  let unnamed: SnapshotInfo, named: SnapshotInfo, copy: Sandbox;

  it("start sandboxes with the source's files and processes, and an identity of their own", async () => {
    const { pid } = await source().commands.run("exec sleep 100000", { background: true, timeoutMs: 0 });
    await sh(source(), "echo before >note");
    unnamed = await source().createSnapshot(lasting);
    assert.match(unnamed.snapshotId, /^[a-z0-9]+:default$/);
    assert.deepEqual(unnamed.names, []);
    await sh(source(), `echo after >note; kill -0 ${pid}`);

    copy = await Sandbox.create(unnamed.snapshotId, { ...lasting, envs: { REPLACED: "copy" } });
    const seen = await sh(copy, `kill -0 ${pid} && echo $(cat note) $(whoami) $KEPT $REPLACED $PIP_BREAK_SYSTEM_PACKAGES $E2B_SANDBOX_ID $(hostname)`);
    assert.equal(seen, `before user source copy 1 ${copy.sandboxId} ${copy.sandboxId}`);
    const info = await copy.getInfo();
    assert.deepEqual([`${info.templateId}:default`, info.metadata], [unnamed.snapshotId, {}]);
    assert.match(JSON.stringify((await source().getInfo()).network), /0\.0\.0\.0.*api\.test/);
    assert.doesNotMatch(JSON.stringify(info), /0\.0\.0\.0|api\.test/);
    const opens = async (holder: Sandbox): Promise<number> =>
      (await fetch(`${baseURL}/envs`, { headers: { ...headersOf(holder), "E2b-Sandbox-Id": copy.sandboxId } })).status;
    assert.deepEqual([await opens(copy), await opens(source())], [200, 401]);
  });

  it("take a name, also of a paused sandbox, which stays paused", async () => {
    await source().pause(lasting);
    named = await Sandbox.createSnapshot(source().sandboxId, { ...lasting, name: "Prepared:v1" });
    assert.deepEqual(named, { snapshotId: "default/prepared:v1", names: ["default/prepared:v1"] });
    assert.equal((await source().getInfo()).state, "paused");
    assert.match(await roost("image", "list"), new RegExp(`prepared:v1 .* E2B snapshot of ${source().sandboxId}, with memory`));
  });

  it("are listed, the latest first, by sandbox, by name and in pages", async () => {
    assert.deepEqual(ids(await source().listSnapshots().nextItems()), ids([named, unnamed]));
    assert.deepEqual(await copy.listSnapshots().nextItems(), []);
    assert.deepEqual(await Sandbox.listSnapshots({ name: "prepared" }).nextItems(), [named]);
    assert.deepEqual(await Sandbox.listSnapshots({ name: "prepared:v2" }).nextItems(), []);
    const pages = Sandbox.listSnapshots({ limit: 1 });
    assert.deepEqual([await pages.nextItems(), await pages.nextItems(), pages.hasNext], [[named], [unnamed], false]);
  });

  it("are refused for a missing sandbox, a bad name and a key without the action", async () => {
    await failsWith(Sandbox.createSnapshot("nosuchsandbox"), SandboxNotFoundError);
    await failsWith(copy.createSnapshot({ name: "two words" }), SandboxError, /400: .*not a valid name/);
    await failsWith(copy.createSnapshot({ name: "base" }), SandboxError, /400: .*built-in/);
    for (const actions of [["read", "exec"], ["read", "images"]]) {
      await failsWith(Sandbox.createSnapshot(copy.sandboxId, await makeKey({ actions })), SandboxError, /403/);
    }
    const blind = await makeKey({ actions: ["images", "exec"] });
    await failsWith(Template.exists("missing", blind), AuthenticationError, /"read"/);
    await failsWith(Template.getTags("prepared", blind), TemplateError, /403/);
    await failsWith(Sandbox.deleteSnapshot(named.snapshotId, await makeKey({ role: "viewer" })), SandboxError, /403/);
  });

  it("are hidden from another organization, and from a key with another prefix", async () => {
    await failsWith(Sandbox.createSnapshot(copy.sandboxId, stranger), SandboxNotFoundError);
    for (const outsider of [stranger, await makeKey({ prefix: "ci-" })]) {
      assert.deepEqual(await Sandbox.listSnapshots(outsider).nextItems(), []);
      assert.equal(await Template.exists("prepared", outsider), false);
      for (const id of [...ids([named, unnamed]), "prepared:v1"]) await failsWith(Sandbox.create(id, outsider), SandboxError, /404: template .* not found/);
    }
    assert.equal(await Sandbox.deleteSnapshot(unnamed.snapshotId, stranger), false);
  });

  it("are deleted without harm to their sandboxes", async () => {
    for (const id of ids([named, unnamed])) {
      assert.deepEqual([await Sandbox.deleteSnapshot(id), await Sandbox.deleteSnapshot(id)], [true, false]);
      await failsWith(Sandbox.create(id), SandboxError, /404/);
    }
    assert.doesNotMatch(await roost("image", "list"), /snapshot/);
    await copy.pause(lasting);
    await copy.connect(lasting);
    assert.equal(await sh(copy, "pgrep sleep >/dev/null && cat note"), "before");
  });

  it("have only the files of a sandbox whose memory cannot be saved", async () => {
    if (isolation === "gvisor") {
      await sh(copy, "ip link add own type bridge", "root");
      await failsWith(copy.createSnapshot(lasting), SandboxError, /409: .*network interface.*keepMemory: false/);
    }
    await copy.pause({ ...lasting, keepMemory: false });
    const { snapshotId } = await copy.createSnapshot(lasting);
    assert.match(await roost("image", "info", "--json", (await roost("image", "list")).match(/snapshot-\w+/)?.[0] ?? ""), /"base": ?"base"/);
    assert.equal(await inside(snapshotId, "! pgrep sleep && cat note"), "before");
    await remove(snapshotId);
  });

  it("leave E2B's other templates refused", async () => {
    for (const name of ["desktop", "mcp-gateway"]) await failsWith(Sandbox.create(name), SandboxError, /400: roost does not have E2B's template/);
  });
});
