import assert from "node:assert/strict";
import { it } from "node:test";
import { Sandbox } from "e2b";
import { baseURL, lasting, makeKey, roost } from "../../harness.js";
import { headersOf, post, refusal } from "./envd.js";

function upload(url: string | URL, text: string, name?: string): Promise<Response> {
  const body = new FormData();
  if (name) body.append("file", new Blob([text]), name);
  else body.append("file", text);
  return fetch(url, { method: "POST", body });
}

function changed(url: string, name: string, value?: string): URL {
  const other = new URL(url);
  if (value === undefined) other.searchParams.delete(name);
  else other.searchParams.set(name, value);
  return other;
}

export function signedCases(sandbox: () => Sandbox): void {
  /** Gives the form that a URL has without E2B_SANDBOX_URL. */
  const atHost = (url: string, of = sandbox()) => url.replace(baseURL, `http://${of.getHost(49983)}`);

  it("upload and download with no header, in both forms", async () => {
    for (const form of [(url: string) => url, atHost]) {
      for (const options of [{}, { user: "root", useSignatureExpiration: 3600 }]) {
        const name = "signed +%é:.txt";
        const up = form(await sandbox().uploadUrl(name, options));
        assert.deepEqual(await (await upload(up, up)).json(), [{ name, path: `${options.user ? "/root" : "/home/user"}/${name}`, type: "file" }]);
        assert.equal(await (await fetch(form(await sandbox().downloadUrl(name, options)))).text(), up);
      }
    }
  });

  it("take the file's name from the form only if they have no path", async () => {
    assert.equal((await upload(await sandbox().uploadUrl(), "free", "named/by/form")).status, 200);
    assert.equal((await upload(await sandbox().uploadUrl("fixed"), "bound", "named/by/form")).status, 200);
    assert.deepEqual([await sandbox().files.read("named/by/form"), await sandbox().files.read("fixed")], ["free", "bound"]);
  });

  it("expire", async () => {
    const past = { useSignatureExpiration: -10_000 };
    for (const response of [await fetch(await sandbox().downloadUrl("fixed", past)), await upload(await sandbox().uploadUrl("fixed", past), "")]) {
      assert.deepEqual([response.status, await response.json()], [401, { code: 401, message: "signature is already expired" }]);
    }
  });

  it("allow only what was signed", async () => {
    await sandbox().files.write("only", "kept");
    const down = await sandbox().downloadUrl("only", { useSignatureExpiration: 3600 });
    const up = await sandbox().uploadUrl("only");
    for (const attempt of [
      () => upload(down, "lost"),
      () => upload(atHost(down), "lost"),
      () => fetch(up),
      () => upload(changed(up, "path"), "lost", "only"),
      () => fetch(changed(down, "path", "/etc/passwd")),
      () => fetch(changed(down, "username", "root")),
      () => fetch(changed(down, "signature_expiration", "9999999999")),
      () => fetch(changed(down, "signature_expiration")),
      () => fetch(changed(down, "signature")),
      () => fetch(changed(atHost(down), "signature")),
    ]) {
      assert.equal(await refusal(attempt()), "401 401", attempt.toString());
    }
    assert.equal(await sandbox().files.read("only"), "kept");
    const signature = new URL(down).searchParams.get("signature") ?? assert.fail();
    const audit = await roost("audit", "--json");
    assert.ok(audit.includes('"only"') && ![signature, encodeURIComponent(signature)].some((form) => audit.includes(form)));
  });

  it("lead to their own sandbox, and end with their key", async () => {
    const key = await makeKey();
    const other = await Sandbox.create({ ...lasting, apiKey: key.apiKey });
    await Promise.all([sandbox(), other].map((s) => s.files.write("whose", s.sandboxId)));
    for (const s of [sandbox(), other]) assert.equal(await (await fetch(await s.downloadUrl("whose"))).text(), s.sandboxId);
    const url = await other.downloadUrl("whose");
    assert.equal(await refusal(fetch(atHost(url, sandbox()))), "401 401");

    for (const token of ["", headersOf(other)["X-Access-Token"] ?? assert.fail()]) {
      const headers = { ...headersOf(sandbox()), "X-Access-Token": token };
      assert.equal(await refusal(fetch(`${baseURL}/files?path=whose`, { headers })), "401 401");
      assert.equal(await refusal(fetch(`${baseURL}/files?path=whose`, { headers, method: "POST" })), "401 401");
      for (const method of ["Stat", "MakeDir", "Move", "ListDir", "Remove", "CreateWatcher", "GetWatcherEvents", "RemoveWatcher"]) {
        assert.equal(await refusal(post(sandbox(), method, { path: "whose" }, headers)), "401 unauthenticated", method);
      }
    }
    await key.revoke();
    for (const form of [url, atHost(url, other)]) assert.equal(await refusal(fetch(form)), "401 401");
  });
}
