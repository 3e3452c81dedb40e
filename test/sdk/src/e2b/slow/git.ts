/* eslint-disable @typescript-eslint/no-deprecated -- The SDK still ships its git module, and people use it. */

import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { CommandExitError, GitAuthError, GitUpstreamError } from "e2b";
import { assertHas, eventually, failsWith, patience, sh, suiteSandbox } from "../harness.js";

/** Serves the repositories in its directory on loopback, to dev with the password "secret". */
const gitServer = `
import base64, http.server, os, subprocess

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.headers["Authorization"] != "Basic " + base64.b64encode(b"dev:secret").decode():
            self.wfile.write(b"HTTP/1.0 401 No\\r\\nWWW-Authenticate: Basic realm=git\\r\\n\\r\\n")
            return
        path, _, query = self.path.partition("?")
        env = dict(os.environ, GIT_PROJECT_ROOT=os.getcwd(), GIT_HTTP_EXPORT_ALL="1", REMOTE_USER="dev", PATH_INFO=path,
                   QUERY_STRING=query, REQUEST_METHOD=self.command, CONTENT_TYPE=self.headers.get("Content-Type", ""))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.wfile.write(b"HTTP/1.0 200 OK\\r\\n" + subprocess.run(["git", "http-backend"], env=env, input=body, stdout=subprocess.PIPE).stdout)

    do_POST = do_GET

server = http.server.HTTPServer(("127.0.0.1", 8418), Handler)
print("ready", flush=True)
server.serve_forever()
`;

describe("git", patience, () => {
  const sandbox = suiteSandbox();
  const [work, origin, url] = ["/home/user/work", "/home/user/origin.git", "http://127.0.0.1:8418/origin.git"];
  const login = { username: "dev", password: "secret" };

  it("keeps a history", async () => {
    const { git } = sandbox();
    await git.configureUser("Dev", "dev@example.com");
    await git.init(work, { initialBranch: "main" });
    await git.setConfig("core.abbrev", "12", { scope: "local", path: work });
    assert.equal(await git.getConfig("core.abbrev", { scope: "local", path: work }), "12");
    assert.equal(await git.getConfig("core.abbrev"), undefined);

    await sh(sandbox(), `echo one > ${work}/note`);
    assertHas(await git.status(work), { currentBranch: "main", untrackedCount: 1, stagedCount: 0 });
    await git.add(work);
    assertHas(await git.status(work), { untrackedCount: 0, stagedCount: 1 });
    await git.commit(work, "it's the first");
    assert.equal(await sh(sandbox(), `git -C ${work} log --format='%s, by %ae'`), "it's the first, by dev@example.com");

    await git.createBranch(work, "idea");
    assert.deepEqual(await git.branches(work), { branches: ["idea", "main"], currentBranch: "idea" });
    await sh(sandbox(), `echo two > ${work}/note`);
    await git.add(work, { files: ["note"] });
    await git.reset(work, { mode: "mixed" });
    assertHas(await git.status(work), { isClean: false, stagedCount: 0 });
    await git.restore(work, { paths: ["note"] });
    assertHas(await git.status(work), { isClean: true });
    await git.checkoutBranch(work, "main");
    await git.deleteBranch(work, "idea");
    assert.deepEqual(await git.branches(work), { branches: ["main"], currentBranch: "main" });
    await failsWith(git.status("/tmp"), CommandExitError);
  });

  it("exchanges it with a remote that wants a password", async () => {
    const { git, commands } = sandbox();
    await git.init(origin, { bare: true, initialBranch: "main" });
    const server = await commands.run('python3 -c "$SERVER"', { background: true, timeoutMs: 0, envs: { SERVER: gitServer } });
    await eventually(() => server.stdout === "ready\n");

    assert.equal(await git.remoteGet(work, "origin"), undefined);
    await git.remoteAdd(work, "origin", url);
    await failsWith(git.pull(work), GitUpstreamError);
    await failsWith(git.push(work, { remote: "origin", branch: "main" }), GitAuthError);
    await git.push(work, { remote: "origin", branch: "main", ...login });
    assert.equal(await git.remoteGet(work, "origin"), url);

    await failsWith(git.clone(url, { path: "copy" }), GitAuthError);
    await git.clone(url, { path: "copy", ...login });
    await git.dangerouslyAuthenticate({ ...login, host: "127.0.0.1:8418", protocol: "http" });
    await git.commit("copy", "the second", { allowEmpty: true, authorName: "Other", authorEmail: "other@example.com" });
    await git.push("copy");
    await git.pull(work);
    assert.equal(await sh(sandbox(), `git -C ${work} log -1 --format='%s, by %ae'`), "the second, by other@example.com");
    await server.kill();
  });
});
