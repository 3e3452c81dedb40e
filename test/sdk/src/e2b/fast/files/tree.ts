import assert from "node:assert/strict";
import { it } from "node:test";
import { FileNotFoundError, FileType, InvalidArgumentError, SandboxError, type Sandbox } from "e2b";
import { assertHas, assertRecent, failsWith, sh } from "../../harness.js";

export function treeCases(sandbox: () => Sandbox): void {
  it("makes directories", async () => {
    const { files } = sandbox();
    assert.equal(await files.makeDir("/srv/made/deep"), true);
    assert.equal(await files.makeDir("/srv/made/deep"), false);
    assertHas(await files.getInfo("/srv/made"), { type: FileType.DIR, mode: 0o755, permissions: "drwxr-xr-x", owner: "user", group: "user" });
    await failsWith(files.makeDir("/etc/passwd"), InvalidArgumentError, /not a directory/);
    await failsWith(files.makeDir("/etc/passwd/below"), InvalidArgumentError, /not a directory/);
  });

  it("describes files and links", async () => {
    const { files } = sandbox();
    await sh(sandbox(), "mkdir info; cd info; echo four >f; ln -s f link; ln -s gone dangling; touch odd; sudo chown 4242:sudo odd");
    const info = await files.getInfo("info/f");
    assertHas(info, { name: "f", path: "/home/user/info/f", type: FileType.FILE, size: 5, mode: 0o644, permissions: "-rw-r--r--", symlinkTarget: undefined });
    assertRecent(info.modifiedTime);
    assertHas(await files.getInfo("info/link"), { name: "link", type: FileType.FILE, size: 5, symlinkTarget: "/home/user/info/f" });
    assertHas(await files.getInfo("info/dangling"), { type: FileType.SYMLINK, symlinkTarget: "gone" });
    assertHas(await files.getInfo("info/odd"), { owner: "4242", group: "sudo" });
    assert.equal((await files.getInfo("")).path, "/home/user");
    assert.deepEqual(await Promise.all(["info/f", "info/no", "info/f/below"].map((path) => files.exists(path))), [true, false, false]);
    await failsWith(files.getInfo("info/no"), FileNotFoundError);
  });

  it("lists to a depth, under the path that was asked for", async () => {
    const { files } = sandbox();
    await sh(sandbox(), "mkdir -p real/b/c/d real/empty; touch real/a real/b/.hidden real/z; ln -s .. real/b/up; ln -s real alias");
    const list = async (depth?: number) => (await files.list("alias", { depth })).map(({ path }) => path.replace("/home/user/alias/", ""));
    assert.deepEqual(await list(), ["a", "b", "empty", "z"]);
    assert.deepEqual(await list(2), ["a", "b", "b/.hidden", "b/c", "b/up", "empty", "z"]);
    assert.deepEqual(await list(1000), ["a", "b", "b/.hidden", "b/c", "b/c/d", "b/up", "empty", "z"]);
    assert.deepEqual(await files.list("real/empty"), []);
    await failsWith(files.list("real/no"), FileNotFoundError);
    await failsWith(files.list("real/a"), InvalidArgumentError, /not a directory/);
  });

  it("moves, and makes the parents", async () => {
    const { files } = sandbox();
    await files.write("move/a", "a");
    assertHas(await files.rename("move/a", "move/to/b"), { name: "b", path: "/home/user/move/to/b", type: FileType.FILE });
    assertHas(await files.rename("move/to", "/dev/shm/far"), { type: FileType.DIR, owner: "user" });
    assertHas(await files.rename("/dev/shm/far", "move/back"), { type: FileType.DIR });
    await failsWith(files.rename("move/no", "move/unmade/b"), FileNotFoundError);
    await failsWith(files.rename("move/back", "move/back/in/itself"), InvalidArgumentError, /itself/);
    await failsWith(files.rename("move/back/b", "move/unmade/"), InvalidArgumentError, /names a directory/);
    await failsWith(files.rename("move/back/b", ""), InvalidArgumentError);
    await failsWith(files.rename("move/back", "/etc"), SandboxError, /not empty/);
    assert.equal(await sh(sandbox(), "find move; cat move/back/b"), "move\nmove/back\nmove/back/b\na");
  });

  it("removes trees, and links but not their targets", async () => {
    const { files } = sandbox();
    await sh(sandbox(), "mkdir -p rm/tree/deep rm/kept; touch rm/kept/f; sudo touch rm/tree/deep/f; ln -s ../kept rm/tree/link; ln -s kept rm/link");
    for (const path of ["rm/tree", "rm/link", "rm/never", "rm/kept/f/below"]) await files.remove(path);
    for (const path of ["", "/", "/tmp/.."]) await failsWith(files.remove(path), InvalidArgumentError);
    assert.equal(await sh(sandbox(), "find rm"), "rm\nrm/kept\nrm/kept/f");
  });
}
