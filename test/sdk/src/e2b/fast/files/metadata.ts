import assert from "node:assert/strict";
import { it } from "node:test";
import type { Sandbox } from "e2b";
import { sh } from "../../harness.js";

const metadata = { author: "dev", "x.y": 'a "b", c' };

export function metadataCases(sandbox: () => Sandbox): void {
  const of = async (path: string) => (await sandbox().files.getInfo(path)).metadata;

  it("is given by every upload, and replaced by the next", async () => {
    const { files } = sandbox();
    assert.deepEqual((await files.write("meta/a", "a", { metadata })).metadata, metadata);
    assert.deepEqual((await files.write("meta/b", "b", { metadata: { Mixed: "Case" }, gzip: true })).metadata, { mixed: "Case" });
    await files.write([{ path: "meta/c", data: "" }, { path: "meta/d", data: "" }], { metadata });
    await files.write("meta/d", "");
    assert.deepEqual((await files.list("meta")).map((entry) => entry.metadata), [metadata, { mixed: "Case" }, metadata, undefined]);
  });

  it("stays through reads, edits and moves", async () => {
    const { files } = sandbox();
    await files.write("stay/a", "a", { metadata });
    assert.equal(await files.read("stay/a"), "a");
    await sh(sandbox(), "cat stay/a; echo more >>stay/a; chmod 600 stay/a; mv stay/a stay/b; mv stay stayed; cat stayed/b");
    assert.deepEqual(await of("stayed/b"), metadata);
    assert.deepEqual((await files.rename("stayed/b", "stayed/c")).metadata, metadata);
  });

  it("follows a file to another filesystem", async () => {
    await sandbox().files.write("far", "a", { metadata });
    await sh(sandbox(), "mv far /dev/shm/file; cat /dev/shm/file");
    assert.deepEqual(await of("/dev/shm/file"), metadata);
    assert.deepEqual((await sandbox().files.rename("/dev/shm/file", "near")).metadata, metadata);
  });

  it("never passes to another file of the name", async () => {
    await sandbox().files.write("reborn", "same", { metadata });
    await sh(sandbox(), "cp reborn copy; rm reborn; printf same >reborn");
    assert.deepEqual([await of("reborn"), await of("copy")], [undefined, undefined]);
  });
}
