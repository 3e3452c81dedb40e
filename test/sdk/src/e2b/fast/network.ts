// A sandbox's ways in and out as the SDK asks for them. test/e2e follows the packets.

import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { ALL_TRAFFIC, Sandbox, SandboxError, SandboxNotFoundError, type SandboxNetworkOpts } from "e2b";
import { assertHas, eventually, failsWith, lasting, makeKey, patience, rest, sh, stranger, suiteSandbox } from "../harness.js";

/** Answers with the request's headers, on 3000 in the clear and on 3443 over TLS. */
const echo = `
const { readFileSync } = require("fs"), answer = (request, response) => response.end(JSON.stringify(request.headers));
require("https").createServer({ key: readFileSync("tls.pem"), cert: readFileSync("tls.pem") }, answer)
  .listen(3443, () => require("http").createServer(answer).listen(3000));
`;

describe("network", patience, () => {
  const network = {
    allowPublicTraffic: false,
    maskRequestHost: "app.internal:${PORT}",
    httpsPorts: [3443],
    allowOut: ["api.example.com"],
    denyOut: [ALL_TRAFFIC],
  };
  const sandbox = suiteSandbox({ network });
  const policy = () => rest("GET", `/v1/sprites/${sandbox().sandboxId}/policy/network`);

  it("serves a private port to the traffic token, under the masked host", async () => {
    await sh(sandbox(), "openssl req -x509 -newkey ed25519 -nodes -subj /CN=own -keyout - > tls.pem");
    await sandbox().commands.run(`node -e '${echo}'`, { background: true, timeoutMs: 0 });
    const headers = { "e2b-traffic-access-token": sandbox().trafficAccessToken ?? "" };
    const visit = (port: number, init: RequestInit = { headers }) => fetch(`http://${sandbox().getHost(port)}/`, init);
    await eventually(async () => (await visit(3000)).ok);
    for (const port of [3000, 3443]) {
      for (const init of [{ headers }, { headers, method: "POST", body: "x" }]) {
        assertHas((await (await visit(port, init)).json()) as object, {
          host: `app.internal:${port}`,
          "x-forwarded-host": sandbox().getHost(port),
          "e2b-traffic-access-token": undefined,
        });
      }
      assertHas((await (await visit(port, {})).json()) as object, { code: 403, sandboxId: sandbox().sandboxId });
    }
  });

  it("reports its settings, and replaces the way out", async () => {
    assertHas((await sandbox().getInfo()).network, network);
    assert.deepEqual(await policy(), { rules: [{ domain: "api.example.com", action: "allow" }] });

    const rules = { "API.example.com": [{ transform: { headers: { "X-Tenant": "acme" } } }] };
    await sandbox().updateNetwork({ rules, allowOut: ({ rules }) => [...rules.keys()], allowInternetAccess: false });
    const info = await sandbox().getInfo();
    assert.equal(info.allowInternetAccess, false);
    assertHas(info.network, { denyOut: undefined, rules: { "api.example.com": [{ transform: { headers: { "X-Tenant": "********" } } }] } });
    await failsWith(sandbox().updateNetwork({ rules: info.network?.rules }), SandboxError, /^400: .*give the real one/);

    await Sandbox.updateNetwork(sandbox().sandboxId, {});
    assertHas((await sandbox().getInfo()).network, { ...network, allowOut: undefined, denyOut: undefined, rules: undefined });
    assert.deepEqual(await policy(), { rules: [] });
  });

  it("refuses what it cannot do, and says why", async () => {
    const cases: [SandboxNetworkOpts, RegExp][] = [
      [{ allowOut: ["example.com"] }, /ALL_TRAFFIC/],
      [{ denyOut: ["example.com"] }, /is a domain/],
      [{ egressProxy: { address: "proxy.example.com:1080" } }, /leave out egressProxy/],
      [{ httpsPorts: [49983] }, /httpsPorts/],
      [{ maskRequestHost: "https://example.com/" }, /maskRequestHost/],
      [{ rules: { "example.com": [{ transform: { headers: { Authorization: "${e2b.identity.tokens.aws}" } } }] } }, /identity token/],
    ];
    for (const [network, message] of cases) await failsWith(Sandbox.create({ ...lasting, network }), SandboxError, new RegExp(`^400: .*${message.source}`));
    assert.equal((await Sandbox.list().nextItems()).length, 1);

    await failsWith(Sandbox.updateNetwork(sandbox().sandboxId, {}, stranger), SandboxNotFoundError);
    await failsWith(Sandbox.updateNetwork(sandbox().sandboxId, {}, await makeKey({ role: "viewer" })), SandboxError, /^403: .*policy/);
  });
});
