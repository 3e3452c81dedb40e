import assert from "node:assert/strict";
import { before, describe, it } from "node:test";
import { AuthenticationError, Sandbox, SandboxError, ServiceBusyError, Volume, VolumeError, VolumeNotFoundError, VolumePathNotFoundError } from "e2b";
import { apiKey, assertHas, eventually, failsWith, lasting, makeKey, patience, rest, restartServer, sh, stranger } from "../harness.js";
import { contentCases, heldUpload, slowly } from "./volumes/content.js";

const names = async (options = {}): Promise<string[]> => (await Volume.list(options)).map((v) => v.name);

describe("volumes", patience, () => {
  it("are roost's own, under the same names and ids", async () => {
    const upper = await Volume.create("My_Data-1");
    const lower = await rest<{ id: string }>("POST", "/v1/volumes", { name: "my_data-1" });
    assert.deepEqual((await Volume.list()).sort((a, b) => (a.name < b.name ? -1 : 1)), [
      { volumeId: upper.volumeId, name: "My_Data-1" },
      { volumeId: lower.id, name: "my_data-1" },
    ]);
    assertHas(await rest<{ id: string }>("GET", "/v1/volumes/My_Data-1"), { id: upper.volumeId });
    assertHas(await Volume.getInfo(upper.volumeId), { name: "My_Data-1", token: upper.token });
    assertHas(await Volume.connect(lower.id), { name: "my_data-1" });

    await failsWith(Volume.create("My_Data-1"), VolumeError, /409.*already exists/);
    await failsWith(Volume.create("a b"), VolumeError, /400.*letters, digits/);
    assert.deepEqual([await Volume.destroy(upper.volumeId), await Volume.destroy(upper.volumeId), await Volume.destroy(lower.id)], [true, false, true]);
    await failsWith(Volume.getInfo(upper.volumeId), VolumeNotFoundError);
    await failsWith(Volume.connect(upper.volumeId), VolumeNotFoundError);
    await failsWith(upper.list("/"), VolumePathNotFoundError);
  });

  it("keep the old file when the new one does not fit", async () => {
    const bytes = 128 << 20;
    const small = await Volume.connect((await rest<{ id: string }>("POST", "/v1/volumes", { name: "small", size_bytes: bytes })).id);
    await small.writeFile("/file", "old", slowly);
    await failsWith(small.writeFile("/file", new ArrayBuffer(bytes), { force: true }), VolumeError, /507.*volume is full/);
    assert.equal(await small.readFile("/file"), "old");
    await Volume.destroy(small.volumeId);
  });

  it("give nothing to a stranger, another volume's token or a lesser key", async () => {
    const [mine, second] = [await Volume.create("private"), await Volume.create("ci-second")];
    assert.deepEqual(await names(stranger), []);
    await failsWith(Volume.getInfo(mine.volumeId, stranger), VolumeNotFoundError);
    assert.equal(await Volume.destroy(mine.volumeId, stranger), false);
    await failsWith(Sandbox.create({ ...stranger, volumeMounts: { "/data": mine } }), SandboxError, /no volume "private"/);
    for (const token of [second.token, apiKey, mine.volumeId]) await failsWith(mine.list("/", { token }), AuthenticationError);

    await failsWith(mine.writeFile("/any", "x", { token: (await Volume.create("private", stranger)).token }), AuthenticationError);
    await failsWith(Volume.list({ apiKey: mine.token }), AuthenticationError);

    const limited = await makeKey({ prefix: "ci-" });
    assert.deepEqual(await names(limited), ["ci-second"]);
    await failsWith(Volume.connect(mine.volumeId, limited), VolumeNotFoundError);
    await failsWith(Volume.create("outside", limited), VolumeError, /403/);
    const lent = await Volume.connect(second.volumeId, limited);
    await lent.writeFile("/file", "old", slowly);
    // The reason must reach a client that is still sending.
    let sent = 0;
    const endless = new ReadableStream<Uint8Array>({
      pull(stream) {
        sent++;
        stream.enqueue(new Uint8Array(1 << 20));
      },
    });
    await Promise.all([
      failsWith(lent.writeFile("/file", endless, { force: true }), AuthenticationError),
      eventually(() => sent > 48).then(limited.revoke),
    ]);
    assert.equal(await second.readFile("/file"), "old");
    await failsWith(lent.list("/"), AuthenticationError);

    for (const actions of [["read", "exec", "create"], ["read", "volumes"]]) {
      const lesser = await Volume.connect(mine.volumeId, await makeKey({ actions }));
      await failsWith(lesser.readFile("/any"), VolumeError, /403/);
      await failsWith(lesser.writeFile("/any", "x"), VolumeError, /403/);
    }
    const unable = await makeKey({ actions: ["read", "exec", "create"] });
    await failsWith(Volume.destroy(mine.volumeId, unable), VolumeError, /403/);
    await failsWith(Sandbox.create({ ...unable, volumeMounts: { "/data": mine } }), SandboxError, /403/);
  });
});

describe("a volume", patience, () => {
  let volume: Volume;
  let sandbox: Sandbox;
  before(async () => (volume = await Volume.create("work")));

  describe("that nothing has mounted", () => {
    contentCases(() => volume, "/alone");
  });

  it("gives way to a sandbox, whose user can change all that was written", async () => {
    await volume.writeFile("/inbox/job.txt", "queued\n", { ...slowly, force: true });
    const upload = await heldUpload(volume, "/inbox/job.txt");
    sandbox = await Sandbox.create({ ...lasting, volumeMounts: { "/data": volume } });
    await failsWith(upload.finish(), ServiceBusyError, /took the volume/);
    assert.equal(await sh(sandbox, "cd /data; echo started >>inbox/job.txt; touch inbox/new top; cat inbox/job.txt; ls -A"), "queued\nstarted\nalone\ninbox\ntop");
    assert.deepEqual((await sandbox.getInfo()).volumeMounts, [{ name: "work", path: "/data" }]);
  });

  describe("that a running sandbox has", () => {
    contentCases(() => volume, "/shared");
  });

  it("follows links only within itself", async () => {
    await sh(sandbox, "echo private >/tmp/own; cd /data; mkdir links; cd links; ln -s ../inbox in; ln -s in/job.txt job; ln -s /tmp/own absolute; ln -s ../../tmp up; ln -s /tmp whole; ln -s loop loop; mkfifo pipe");
    assert.equal(await volume.readFile("/links/job"), "queued\nstarted\n");
    await volume.writeFile("/links/job", "done\n", { force: true });
    assert.equal(await sh(sandbox, "cat /data/inbox/job.txt"), "done");
    const listed = (await volume.list("/links", { depth: 3 })).map((e) => `${e.name} ${e.type} ${e.target ?? ""}`);
    assert.deepEqual(listed, ["absolute symlink /tmp/own", "in symlink ../inbox", "job symlink in/job.txt", "loop symlink loop", "pipe unknown ", "up symlink ../../tmp", "whole symlink /tmp"]);
    for (const path of ["/links/absolute", "/links/up/own", "/links/whole", "/links/whole/own", "/../tmp/own", "/links/loop", "/links/pipe"]) {
      await failsWith(volume.readFile(path), VolumeError, /400/);
      await failsWith(volume.writeFile(path, "changed", { force: true }), VolumeError, /400/);
      await failsWith(volume.updateMetadata(path, { mode: 0 }), VolumeError, /400/);
      await failsWith(volume.list(path), VolumeError, /400/);
    }
    await failsWith(volume.remove("/links/whole/own"), VolumeError, /400/);
    await failsWith(volume.makeDir("/links/whole/new", { force: true }), VolumeError, /400/);
    await failsWith(volume.getInfo("/links/up/own"), VolumeError, /400/);
    await volume.remove("/links");
    assert.equal(await sh(sandbox, "cat /tmp/own /data/inbox/job.txt"), "private\ndone");
  });

  it("has one writer", async () => {
    await failsWith(Sandbox.create({ volumeMounts: { "/data": "work" } }), SandboxError, new RegExp(`409.*one writer.*${sandbox.sandboxId}`));
    await failsWith(Volume.destroy(volume.volumeId), VolumeError, /409.*in use/);
    await failsWith(Sandbox.create({ volumeMounts: { "/proc/data": "private" } }), SandboxError, /400.*choose a path/);
  });

  it("is read but not changed while its sandbox is paused", async () => {
    for (const text of ["first", "second"]) {
      await sh(sandbox, `printf ${text} >/data/state`);
      const upload = text === "first" ? await heldUpload(volume, "/state") : undefined;
      await sandbox.pause(slowly);
      if (upload) await failsWith(upload.finish(), ServiceBusyError, /stopped running/);
      assert.equal(await volume.readFile("/state"), text);
      await failsWith(volume.writeFile("/state", "x", { force: true }), VolumeError, /409.*resume/);
      await failsWith(volume.remove("/state"), VolumeError, /409.*resume/);
      assertHas(await sandbox.getInfo(), { state: "paused" });
      await sandbox.connect(lasting);
    }
    await volume.writeFile("/state", "third", { force: true });
    assert.equal(await sh(sandbox, "cat /data/state"), "third");
  });

  it("is cloned for a fork, and both keep their data when a timeout or a kill ends them", async () => {
    const [copy] = await sandbox.fork(lasting);
    assert.ok(copy instanceof Sandbox, copy instanceof Error ? copy : undefined);
    const name = `work-${copy.sandboxId}`;
    assert.deepEqual((await copy.getInfo()).volumeMounts, [{ name, path: "/data" }]);
    const clone = await Volume.connect((await Volume.list()).find((v) => v.name === name)?.volumeId ?? "");
    await clone.writeFile("/state", "the copy's", { force: true });
    await sh(copy, "printf ' own' >>/data/state");
    await sh(sandbox, "printf ' and last' >>/data/state");
    await copy.setTimeout(1);
    await eventually(async () => !(await copy.isRunning()));
    await restartServer();
    assert.equal(await volume.readFile("/state"), "third and last");
    await sandbox.kill(slowly);
    assert.deepEqual([await clone.readFile("/state"), await volume.readFile("/state")], ["the copy's own", "third and last"]);
  });
});
