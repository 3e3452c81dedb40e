import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, request, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { before, describe, it } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { InvalidArgumentError, NotFoundError, Sandbox, SandboxError, TimeoutError } from "@e2b/code-interpreter";
import { run, value } from "../code.js";
import { allowPort, assertHas, baseURL, eventually, failsWith, lasting, makeKey, patience, rest, roost, stranger } from "../harness.js";

// eslint-disable-next-line @typescript-eslint/no-deprecated -- the SDK still throws it for a context
const missing = NotFoundError;

let sandbox: Sandbox;

/** Sends what an SDK would to port 49999, with these headers for credentials. */
function send(method: string, path: string, credentials: Record<string, string>, body?: string): Promise<Response> {
  return fetch(baseURL + path, { method, body, headers: { "E2b-Sandbox-Id": sandbox.sandboxId, "E2b-Sandbox-Port": "49999", ...credentials } });
}

const trafficTokenOf = (s: Sandbox): Record<string, string> => ({ "E2B-Traffic-Access-Token": s.trafficAccessToken ?? assert.fail("no traffic token") });
const accessTokenOf = (s: Sandbox): Record<string, string> => ({ "X-Access-Token": String(Reflect.get(s, "envdAccessToken")) });
const tokensOf = (s: Sandbox): Record<string, string> => ({ ...trafficTokenOf(s), ...accessTokenOf(s) });

/** Passes each answer on with every byte in a chunk of its own. */
const splitter = createServer((from, to) => {
  const relay = async (answer: IncomingMessage): Promise<void> => {
    to.writeHead(answer.statusCode ?? 500).flushHeaders();
    for await (const chunk of answer) {
      for (const byte of chunk as Buffer) {
        await new Promise((written) => to.write(Buffer.of(byte), written));
        await nextTurn();
      }
    }
    to.end();
  };
  from.pipe(request(baseURL + String(from.url), { method: from.method, headers: from.headers, agent: false }, (answer) => void relay(answer)));
});

describe("the interpreter", patience, () => {
  before(async () => (sandbox = await Sandbox.create({ ...lasting, envs: { PLACE: "sandbox" } })));

  it("starts warm, with the sandbox's directory and variables", async () => {
    const first = await run(sandbox, "import sys, os, getpass; 'pandas' in sys.modules, getpass.getuser(), os.getcwd(), os.environ['PLACE']");
    assert.deepEqual([first.text, first.executionCount], ["(True, 'root', '/home/user', 'sandbox')", 1]);
    assert.equal(await value(sandbox, "os.environ['PLACE']", { envs: { PLACE: "cell" } }), "cell");
    assert.equal(await value(sandbox, "os.environ['PLACE']"), "sandbox");
  });

  it("runs as the user whom the sandbox names, with the variables that Python reads at its start", async () => {
    const other = await Sandbox.create({ ...lasting, envs: { ROOST_KERNEL_USER: "user", TMPDIR: "/var/tmp" } });
    const first = await run(other, "import os, tempfile; os.getuid(), os.environ['HOME'], tempfile.gettempdir()");
    assert.deepEqual([first.text, first.logs.stderr], ["(1000, '/home/user', '/var/tmp')", []]);
    await other.kill();
  });

  it("calls back with output, results and the error, and keeps them", async () => {
    const heard: string[] = [];
    const execution = await run(sandbox, "from IPython.display import HTML\nprint('out', flush=True); print('err', file=sys.stderr, flush=True)\ndisplay(HTML('<b>x</b>')); 1/0", {
      onStdout: (message) => heard.push(`stdout ${message.line}`),
      onStderr: (message) => heard.push(`stderr ${message.line}`),
      onResult: (result) => heard.push(`result ${String(result.html)}`),
      onError: (error) => heard.push(`error ${error.name}`),
    });
    assert.deepEqual(heard, ["stdout out\n", "stderr err\n", "result <b>x</b>", "error ZeroDivisionError"]);
    assertHas(execution.toJSON(), { logs: { stdout: ["out\n"], stderr: ["err\n"] } });
    assertHas(execution.error, { value: "division by zero" });
    assert.match(execution.error?.traceback ?? "", /1\/0/);
    const [shown] = execution.results;
    assert.deepEqual([shown?.isMainResult, shown?.toJSON().html, shown?.formats().includes("html"), execution.text], [false, "<b>x</b>", true, undefined]);
  });

  it("keeps state in each language, and shares it with the command line", async () => {
    await value(sandbox, "let n = 20", { language: "js" });
    assert.equal(await value(sandbox, "n + 1", { language: "JavaScript" }), "21");
    await value(sandbox, "N=5", { language: "bash" });
    assert.deepEqual((await run(sandbox, "echo $((N * 2))", { language: "bash" })).logs.stdout, ["10\n"]);
    assert.equal(await roost("run", sandbox.sandboxId, "--language", "js", "n *= 2"), "40");
    assert.equal(await value(sandbox, "n", { language: "js" }), "40");
    await failsWith(run(sandbox, "1", { language: "r" }), SandboxError, /400/);
  });

  it("makes, lists, restarts and removes contexts", async () => {
    const context = await sandbox.createCodeContext({ language: "javascript", cwd: "/tmp", ...lasting });
    assertHas(context, { language: "javascript", cwd: "/tmp" });
    assert.equal(await value(sandbox, "var own = 1; process.cwd() + ' ' + typeof n", { context }), "/tmp undefined");
    const listed = await sandbox.listCodeContexts();
    assert.deepEqual(listed.at(-1), context);
    assertHas(listed[0], { language: "python", cwd: "/home/user" });
    await failsWith(run(sandbox, "1", { context, language: "js" }), InvalidArgumentError);

    await sandbox.restartCodeContext(context);
    assert.equal(await value(sandbox, "typeof own", { context }), "undefined");
    await sandbox.removeCodeContext(context.id);
    await failsWith(run(sandbox, "1", { context }), missing, /context/);
    await failsWith(sandbox.restartCodeContext(context), missing);
    await failsWith(sandbox.removeCodeContext(context), missing);
    await failsWith(sandbox.createCodeContext({ cwd: "/nowhere" }), SandboxError, /400/);
    await failsWith(sandbox.createCodeContext({ language: "cobol" }), SandboxError, /400/);
  });

  it("interrupts code at its timeout, and keeps the variables", async () => {
    await value(sandbox, "kept = 7");
    await failsWith(run(sandbox, "while True: pass", { timeoutMs: 500 }), TimeoutError, /Execution timed out/);
    assert.equal(await value(sandbox, "kept"), "7");
  });

  it("answers before its turn, says that it lives, and ends as the SDKs expect", async () => {
    const execute = (code: string): Promise<Response> =>
      send("POST", "/execute?source=ci", tokensOf(sandbox), JSON.stringify({ code, context_id: null, language: null, env_vars: null }));
    const waiting = await execute("import time\nwhile not os.path.exists('/tmp/go'): time.sleep(0.05)");
    const queued = await execute("kept");
    assert.deepEqual([waiting.status, queued.status], [200, 200]);
    let text = "";
    for await (const chunk of waiting.body as AsyncIterable<Uint8Array>) {
      text += Buffer.from(chunk).toString();
      if (text.endsWith('{"type":"keepalive"}\n')) await sandbox.files.write("/tmp/go", "");
    }
    assert.match(text, /\{"type":"number_of_executions","execution_count":\d+\}\n(\{"type":"keepalive"\}\n)*\{"type":"end_of_execution"\}\n$/);
    assert.match(await queued.text(), /"is_main_result":true,"text":"7"/);
  });

  it("refuses a request that is wrong, and says why", async () => {
    for (const [body, status, why] of [
      ["{}", 400, /code is required/],
      ["[1]", 400, /one JSON object/],
      ['{"code": 1}', 400, /code.*string/],
      ['{"code": "", "language": "js", "context_id": "x"}', 400, /not both/],
      ['{"code": "", "env_vars": {"A=B": ""}}', 400, /A=B/],
      ['{"code": "", "context_id": "x"}', 404, /context/],
    ] as const) {
      const response = await send("POST", "/execute", tokensOf(sandbox), body);
      assert.equal(response.status, status, body);
      assert.match(await response.text(), why);
    }
    assert.equal((await send("GET", "/health", tokensOf(sandbox))).status, 200);
  });

  it("keeps every character, however the answer is split", async (t) => {
    await once(splitter.listen(0, "127.0.0.1"), "listening");
    t.after(() => splitter.close());
    const { port } = splitter.address() as AddressInfo;
    allowPort(port);
    const split = await Sandbox.connect(sandbox.sandboxId, { ...lasting, sandboxUrl: `http://127.0.0.1:${port}` });
    const text = "żółw 漢字 😀";
    const execution = await run(split, `print('${text}'); display({'${text}': 1}); raise ValueError('${text}')`);
    assert.deepEqual([execution.logs.stdout.join(""), execution.results[0]?.json, execution.error?.value], [`${text}\n`, { [text]: 1 }, text]);
    const long = await run(sandbox, `print('${text}' * 50_000)`);
    assert.ok(long.logs.stdout.join("") === text.repeat(50_000) + "\n");
  });

  it("gives nothing for the id alone, or for another's token", async () => {
    const other = await Sandbox.create("base", { ...lasting, ...stranger });
    const key = await makeKey();
    const revoked = await Sandbox.connect(sandbox.sandboxId, { ...lasting, ...key });
    assert.equal(await value(revoked, "kept"), "7");
    await key.revoke();
    const contexts = await sandbox.listCodeContexts();
    const id = String(contexts[0]?.id);
    const routes = ["POST /execute", "GET /contexts", "POST /contexts", `POST /contexts/${id}/restart`, `DELETE /contexts/${id}`, "GET /health"];
    for (const credentials of [{}, accessTokenOf(sandbox), tokensOf(other), tokensOf(revoked), { "X-API-KEY": stranger.apiKey }]) {
      for (const [method = "", path = ""] of routes.map((route) => route.split(" "))) {
        const response = await send(method, path, credentials, method === "POST" ? '{"code": "kept = 0"}' : undefined);
        assert.ok([401, 403].includes(response.status), `${method} ${path}: ${response.status} ${await response.text()}`);
      }
    }
    assert.equal((await send("POST", "/execute", trafficTokenOf(sandbox), '{"code": "kept = 0"}')).status, 401);
    const direct = await fetch(`http://${sandbox.getHost(49999)}/contexts`);
    assert.ok([401, 403].includes(direct.status), await direct.text());
    assert.deepEqual([await sandbox.listCodeContexts(), await value(sandbox, "kept")], [contexts, "7"]);
    await other.kill();
  });

  it("records runs without their code", async () => {
    let log = "";
    await eventually(async () => (log = await roost("audit", "--operation", "code", "--limit", "0", "--json")).includes("code.delete_context"));
    assert.match(log, /code\.run/);
    assert.doesNotMatch(log, /getpass|PLACE/);
  });

  it("reports a kernel that dies or runs out of memory, and goes on", async () => {
    const options = { language: "js" };
    assertHas((await run(sandbox, "process.kill(process.pid, 'SIGKILL')", options)).error, { name: "KernelDied" });
    assert.equal(await value(sandbox, "typeof n", options), "undefined");

    await rest("POST", `/v1/sprites/${sandbox.sandboxId}/policy/resources`, { memory: { limit_mb: 400 } });
    const greedy = await run(sandbox, "import time\nheld = []\nwhile True: held.append(b'x' * 10_000_000); time.sleep(0.01)");
    assertHas(greedy.error, { name: "OutOfMemory" });
    assert.equal(await value(sandbox, "'held' in dir()"), "False");
  });

  it("gives an error when the machine is restarted under it, and goes on", async () => {
    let restarted: Promise<string> | undefined;
    const onStdout = (): void => void (restarted ??= roost("restart", sandbox.sandboxId));
    const { error } = await run(sandbox, "trap '' TERM HUP; echo on; sleep 9999", { language: "bash", onStdout });
    await restarted;
    // The agent may still say that it is stopping.
    assert.match(error?.name ?? "", /^(ExecutionAborted|UnexpectedEndOfExecution)$/);
    assert.deepEqual((await run(sandbox, "echo $N.", { language: "bash" })).logs.stdout, [".\n"]);
  });

  it("times out when the sandbox is killed under it", async () => {
    let killed: Promise<boolean> | undefined;
    const endless = run(sandbox, "echo on; sleep 9999", { language: "bash", onStdout: () => void (killed ??= sandbox.kill()) });
    await failsWith(endless, TimeoutError, /killed while the request/);
    assert.equal(await killed, true);
    await failsWith(run(sandbox, "1"), TimeoutError, /not found/);
    await failsWith(sandbox.listCodeContexts(), TimeoutError, /not found/);
  });
});
