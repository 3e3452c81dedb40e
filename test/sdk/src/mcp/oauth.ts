// The official MCP client, from its first 401 to the end of its grant.
import assert from "node:assert/strict";
import { after, describe, it } from "node:test";
import {
  Client, StreamableHTTPClientTransport, UnauthorizedError,
  type OAuthClientMetadata, type OAuthClientProvider, type OAuthDiscoveryState, type StoredOAuthClientInformation, type StoredOAuthTokens,
} from "@modelcontextprotocol/client";
import { baseURL, client as operator, patience, token } from "../harness.js";
import { scenario } from "./scenario.js";

/** What an editor would keep on its disk. */
class Editor implements OAuthClientProvider {
  readonly redirectUrl = "http://127.0.0.1:4000/callback";
  readonly clientMetadata: OAuthClientMetadata = { client_name: "Example Editor", redirect_uris: [this.redirectUrl] };
  saved?: StoredOAuthTokens;
  /** Where it has sent its user. */
  readonly opened: URL[] = [];
  private information?: StoredOAuthClientInformation;
  private discovery?: OAuthDiscoveryState;
  private verifier = "";

  state(): string { return "the-state"; }
  clientInformation(): StoredOAuthClientInformation | undefined { return this.information; }
  saveClientInformation(information: StoredOAuthClientInformation): void { this.information = information; }
  discoveryState(): OAuthDiscoveryState | undefined { return this.discovery; }
  saveDiscoveryState(discovery: OAuthDiscoveryState): void { this.discovery = discovery; }
  tokens(): StoredOAuthTokens | undefined { return this.saved; }
  saveTokens(tokens: StoredOAuthTokens): void { this.saved = tokens; }
  invalidateCredentials(): void { this.saved = undefined; }
  codeVerifier(): string { return this.verifier; }
  saveCodeVerifier(verifier: string): void { this.verifier = verifier; }
  redirectToAuthorization(url: URL): void { this.opened.push(url); }
}

/** Sends what the console's script would. */
async function askConsole(url: URL, key: string, fields?: Record<string, string>): Promise<Response> {
  const headers = { "Roost-Console": fields ? "part" : "page", "Roost-Console-Key": key };
  const answer = await fetch(url, { method: fields ? "POST" : "GET", headers, body: fields && new URLSearchParams(fields) });
  if (!answer.ok) assert.fail(`${url.pathname}: ${await answer.text()}`);
  return answer;
}

function header(answer: Response, name: string): string {
  return answer.headers.get(name) ?? assert.fail(`${answer.url} has no ${name}`);
}

/** Signs in, allows two machines that may be exposed, keeps the other defaults, and returns what the client is told. */
async function consent(authorize: URL): Promise<URLSearchParams> {
  const page = new URL(header(await fetch(authorize, { redirect: "manual" }), "Location"));
  const key = header(await askConsole(new URL("/.roost/console/token", page), "", { token }), "Roost-Console-Key");
  const html = await (await askConsole(page, key)).text();
  const find = (pattern: RegExp): string => (pattern.exec(html)?.[1] ?? assert.fail(`${pattern.source} is not in ${html}`)).replaceAll("&amp;", "&");
  const answer = await askConsole(new URL(find(/action="(.*?)"/), page), key, {
    answer: "allow", machines: "2", expose: "on", access: find(/name="access" value="(\w+)" checked/),
    prefix: find(/name="prefix"[^>]* value="(.*?)"/), lifetime: find(/<option value="(\w+)" selected/),
  });
  return new URL(header(answer, "Roost-Location")).searchParams;
}

await describe("an MCP client with OAuth", patience, async () => {
  const editor = new Editor();
  const client = new Client({ name: "test", version: "1" });
  const transport = (): StreamableHTTPClientTransport => new StreamableHTTPClientTransport(new URL("/mcp", baseURL), { authProvider: editor });
  const held = (): StoredOAuthTokens => editor.saved ?? assert.fail("the client has no tokens");
  after(() => client.close());

  async function call(name: string, args: Record<string, unknown>): Promise<{ failed: boolean; text: string }> {
    const result = await client.callTool({ name, arguments: args });
    return { failed: result.isError === true, text: JSON.stringify(result.content) };
  }

  async function refused(reason: RegExp, name: string, args: Record<string, unknown>): Promise<void> {
    const { failed, text } = await call(name, args);
    assert.ok(failed, `${name} gave ${text}`);
    assert.match(text, reason);
  }

  /** Makes the server answer 401, as it does an hour later, to several calls at once. */
  async function refresh(): Promise<void> {
    const before = held();
    editor.saved = { ...before, access_token: "stale" };
    for (const { failed, text } of await Promise.all([1, 2, 3].map(() => call("list_sprites", {})))) assert.ok(!failed, text);
    assert.notEqual(held().refresh_token, before.refresh_token);
    assert.equal(editor.opened.length, 1);
  }

  await it("discovers the server, registers, and gets consent", async () => {
    const first = transport();
    await assert.rejects(new Client({ name: "test", version: "1" }).connect(first), UnauthorizedError);
    const told = await consent(editor.opened[0] ?? assert.fail("the client opened no page"));
    assert.equal(told.get("state"), "the-state");
    await first.finishAuth(told);
    assert.equal(held().scope, "sprites:read sprites:write");
    await client.connect(transport());
  });

  await it("refreshes, also in a race", refresh);

  await it("creates, writes, runs, checkpoints, forks, restores and destroys", () => scenario(client, "mcp-"));

  await it("cannot leave its prefix", async () => {
    await operator.createSprite("private", { ramMB: 512 });
    assert.doesNotMatch((await call("list_sprites", {})).text, /private/);
    await refused(/limited to names that start with/, "create_sprite", { name: "other" });
    await refused(/there is no machine/, "exec", { sprite: "private", cmd: "true" });
    await refused(/there is no machine/, "destroy_sprite", { name: "private" });
    await operator.deleteSprite("private");
  });

  await it("cannot pass its count by refreshing", async () => {
    for (const name of ["mcp-a", "mcp-b"]) assert.ok(!(await call("create_sprite", { name })).failed);
    await refresh();
    await refused(/may have 2 machines/, "create_sprite", { name: "mcp-c" });
  });

  await it("shares a URL as it was allowed to, and cannot loosen a policy", async () => {
    assert.match((await call("url_share", { sprite: "mcp-a" })).text, /roost_share=/);
    await refused(/needs the action/, "policy_network_update", { sprite: "mcp-a", rules: [{ domain: "example.com", action: "allow" }] });
  });

  await it("asks its user again once the grant is revoked", async () => {
    const body = new URLSearchParams({ client_id: editor.clientInformation()?.client_id ?? "", token: held().refresh_token ?? "" });
    assert.equal((await fetch(new URL("/oauth/revoke", baseURL), { method: "POST", body })).status, 200);
    await assert.rejects(call("list_sprites", {}), UnauthorizedError);
    assert.equal(editor.opened.length, 2);
  });
});
