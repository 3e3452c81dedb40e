import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { it } from "node:test";
import { VolumeError, VolumeFileType, VolumePathNotFoundError, type Volume } from "e2b";
import { assertHas, assertRecent, failsWith } from "../../harness.js";

/** Options for a call that may wait for a VM's boot on a busy host. */
export const slowly = { requestTimeoutMs: 600_000 };

/** Begins to replace a file, and returns once the server has taken more than the connection can hold. */
export async function heldUpload(volume: Volume, path: string): Promise<{ finish(): Promise<unknown>; abort(): Promise<unknown> }> {
  const aborter = new AbortController();
  const { readable, writable } = new TransformStream<Uint8Array, Uint8Array>();
  const result = volume.writeFile(path, readable, { force: true, signal: aborter.signal });
  const writer = writable.getWriter();
  const megabyte = new Uint8Array(1 << 20);
  for (let sent = 0; sent < 48; sent++) await Promise.race([writer.write(megabyte), result]);
  return {
    finish: () => (writer.close().catch(() => undefined), result),
    abort: () => (aborter.abort(), result),
  };
}

/** The cases that hold wherever the volume is. They work under dir. */
export function contentCases(volume: () => Volume, dir: string): void {
  it("makes, lists and removes directories", async () => {
    const v = volume();
    const made = await v.makeDir(dir, slowly);
    assertHas(made, { name: dir.slice(1), path: dir, type: VolumeFileType.DIRECTORY, mode: 0o777 });
    for (const time of [made.atime, made.mtime, made.ctime]) assertRecent(time);
    await failsWith(v.makeDir(dir), VolumeError, /409/);
    await failsWith(v.makeDir(`${dir}/a/b`), VolumePathNotFoundError);
    for (let again = 0; again < 2; again++) {
      assertHas(await v.makeDir(`${dir}/a/b`, { force: true, uid: 7, gid: 8, mode: 0o750 }), { uid: 7, gid: 8, mode: 0o750 });
    }
    assertHas(await v.writeFile(`${dir}/a/b/ü & #?.txt`, ""), { name: "ü & #?.txt", size: 0, uid: 7, gid: 8, mode: 0o640 });

    const paths = async (depth?: number): Promise<string[]> => (await v.list(dir, { depth })).map((e) => e.path.slice(dir.length));
    assert.deepEqual([await paths(), await paths(2), await paths(9)], [["/a"], ["/a", "/a/b"], ["/a", "/a/b", "/a/b/ü & #?.txt"]]);
    assert.equal(await v.exists(`${dir}/a/b/ü & #?.txt/under`), false);
    await v.remove(`${dir}/a`);
    assert.deepEqual([await v.exists(dir), await v.exists(`${dir}/a`), await paths()], [true, false, []]);
    await failsWith(v.remove("/"), VolumeError, /400/);
  });

  it("writes and reads a file in every form", async () => {
    const [v, path] = [volume(), `${dir}/file`];
    assertHas(await v.writeFile(path, "", { uid: 0, gid: 0, mode: 0o600 }), { path, type: VolumeFileType.FILE, uid: 0, gid: 0, mode: 0o600 });
    assert.equal(await v.readFile(path), "");
    await failsWith(v.writeFile(path, "new"), VolumeError, /409.*force/);
    assertHas(await v.writeFile(path, new Blob(["héllo"]), { force: true }), { size: 6, uid: 0, mode: 0o600 });
    assert.equal(await (await v.readFile(path, { format: "blob" })).text(), "héllo");

    const data = randomBytes(3_000_001);
    await v.writeFile(path, new Uint8Array(data).buffer, { force: true });
    assert.ok(data.equals(await v.readFile(path, { format: "bytes" })));
    await v.writeFile(path, new Blob([new Uint8Array(data.reverse())]).stream(), { force: true });
    assert.ok(data.equals(await buffer(await v.readFile(path, { format: "stream" }))));
    await failsWith(v.writeFile(path, new Uint8Array(data).buffer), VolumeError, /409/);

    assertHas(await v.updateMetadata(path, { uid: 1001, gid: 1002, mode: 0o4755 }), { path, uid: 1001, gid: 1002, mode: 0o4755 });
    await v.updateMetadata(path, { uid: 0 });
    assertHas(await v.getInfo(path.slice(1)), { path, uid: 0, gid: 1002, mode: 0o755, size: data.length });
  });

  it("names what is missing or wrong", async () => {
    const [v, path] = [volume(), `${dir}/missing/file`];
    for (const call of [
      () => v.getInfo(path),
      () => v.list(path),
      () => v.readFile(path),
      () => v.readFile(path, { format: "stream" }),
      () => v.writeFile(path, "x"),
      () => v.updateMetadata(path, { mode: 0o600 }),
      () => v.remove(path),
    ]) {
      await failsWith(call(), VolumePathNotFoundError);
    }
    await failsWith(v.readFile(dir), VolumeError, /409.*is a directory/);
    await failsWith(v.writeFile(dir, "x", { force: true }), VolumeError, /409.*is a directory/);
    await failsWith(v.makeDir(`${dir}/file`, { force: true }), VolumeError, /409/);
    await failsWith(v.writeFile(`${dir}/file/under`, "x", { force: true }), VolumeError, /400.*not a directory/);
    await failsWith(v.list(""), VolumeError, /400.*path is missing/);
    await failsWith(v.makeDir(`${dir}/d`, { mode: 0o10000 }), VolumeError, /400.*mode/);
    await failsWith(v.updateMetadata(dir, { uid: -1 }), VolumeError, /400.*uid/);
  });

  it("keeps the old file while an upload lasts, and if it is cut", async () => {
    const [v, path] = [volume(), `${dir}/precious`];
    await v.writeFile(path, "old");
    const upload = await heldUpload(v, path);
    assert.equal(await v.readFile(path), "old");
    assert.ok((await v.list("/")).every((e) => !e.name.startsWith(".")));
    await assert.rejects(upload.abort(), { name: "AbortError" });
    assert.equal(await v.readFile(path), "old");
  });
}
