import assert from "node:assert/strict";
import { chmodSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, it } from "node:test";
import {
  AuthenticationError, BuildError, defaultBuildLogger, FileUploadError, LogEntry, ReadyCmd, Sandbox, SandboxError, Template, TemplateError,
  waitForFile, waitForPort, waitForProcess, waitForTimeout, waitForURL, type TemplateClass,
} from "e2b";
import { Sandbox as Interpreter } from "@e2b/code-interpreter";
import { assertHas, assertRecent, eventually, failsWith, lasting, makeKey, patience, roost, sh, stranger } from "../harness.js";
import { build, context, inside, remove, type Built } from "../templates/building.js";

describe("a template's steps", patience, () => {
  it("copy, run and set what a Dockerfile's would", async () => {
    const dir = context({
      "one.txt": "one\n", "src/a.py": "a", "src/deep/b.py": "b", "src/c.txt": "c", "src/secret.log": "s", "app/[id]/page.js": "page",
      "tool": "#!/bin/sh\necho tool ran\n", ".dockerignore": "**/*.log\n", "overlay/etc/new/conf": "", "overlay/tmp/seed": "",
    });
    chmodSync(join(dir, "tool"), 0o755);
    symlinkSync("one.txt", join(dir, "link"));
    const template = Template({ fileContextPath: dir })
      .fromBaseImage()
      .copy("one.txt", "renamed.txt")
      .runCmd("test $PWD = /root", { user: "root" })
      .setWorkdir("/srv/site")
      .copy(["one.txt", "link"], "./")
      .copy("link", "followed", { resolveSymlinks: true, gzip: false })
      .copy("src", "all")
      .copy("src/**/*.py", "python")
      .copyItems([{ src: "app", dest: "app" }, { src: "tool", dest: "/opt/bin/" }, { src: "one.txt", dest: "/etc/one", user: "root", mode: 0o600 }])
      .setEnvs({ PATH: "/opt/bin:$PATH", WHERE: "${HOME}/x", LITERAL: `{"a": "$(id)"} it's \\$5` })
      .runCmd(["tool >ran", "whoami >>ran"])
      .runCmd("whoami >>ran", { user: "root" })
      .makeDir(["d/e", "gone"], { mode: 0o700 })
      .rename("d", "moved")
      .remove("gone", { recursive: true, force: true })
      .makeSymlink("ran", "shortcut")
      .copy("overlay", "/")
      .setUser("builder")
      .setWorkdir("own")
      .runCmd("sleep 100000 & touch made");
    const built = await build(template, "steps");
    assert.match(built.log, /\[12\/22\] ENV PATH WHERE LITERAL\n/);

    const sandbox = await Sandbox.create(built.templateId, lasting);
    assertHas(await sandbox.getInfo(), { templateId: built.templateId, name: "steps", cpuCount: 1, memoryMB: 512 });
    assert.equal(await sh(sandbox, `echo $(whoami) $PWD $(tool) $WHERE "$LITERAL" $(pgrep -c sleep)`), `builder /srv/site/own tool ran /home/user/x {"a": "$(id)"} it's $5 0`);
    assert.equal(await sh(sandbox, "cat ../shortcut /home/user/renamed.txt ../followed", "root"), "tool ran\nuser\nroot\none\none");
    assert.deepEqual((await sh(sandbox, `cd ..; find . /etc/one ! -type d -printf '%p %y %u\\n' | LC_ALL=C sort`, "root")).split("\n"), [
      "./all/a.py f user", "./all/c.txt f user", "./all/deep/b.py f user", "./app/[id]/page.js f user", "./followed f user", "./link l user",
      "./one.txt f user", "./own/made f builder", "./python/a.py f user", "./python/deep/b.py f user", "./ran f user", "./shortcut l user", "/etc/one f root",
    ]);
    assert.equal(await sh(sandbox, "stat -c %a /etc/one ../moved/e; test ! -e ../gone", "root"), "600\n700");
    assert.equal(await sh(sandbox, "stat -c %U /etc /etc/new; stat -c '%U %a' /tmp"), "root\nuser\nroot 1777");

    await remove("steps");
    assert.equal(await sh(sandbox, "tool"), "tool ran");
    await sandbox.kill();
  });

  it("install with pip, npm and git, from a Dockerfile on", async () => {
    const dir = context({
      "wheel/greeting.py": "WORD = 'pip'\n",
      "wheel/greeting-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1\n",
      "wheel/greeting-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
      "wheel/greeting-1.dist-info/RECORD": "",
      "package/package.json": `{"name": "greeting", "version": "1.0.0"}`,
    });
    const dockerfile = `FROM e2bdev/base\nARG WHO=git\nENV PATH=/src:$PATH\nCOPY . /src\nRUN cd /src/wheel && python3 -m zipfile -c /greeting-1-py3-none-any.whl *\n`;
    const template = Template({ fileContextPath: dir })
      .fromDockerfile(dockerfile)
      .pipInstall(["--no-index", "/greeting-1-py3-none-any.whl"])
      .runCmd("sudo pip install --no-index --force-reinstall /greeting-1-py3-none-any.whl")
      .npmInstall(["--offline", "/src/package"])
      .runCmd("git init -q origin && git -C origin -c user.name=dev -c user.email=dev@example.com commit -q --allow-empty -m $WHO")
      .gitClone("origin", "clone");
    await build(template, "installs");
    const script = `python3 -c 'import greeting; print(greeting.WORD)'; ls node_modules; git -C clone log --format=%s; whoami; echo $PATH | grep -c /root; echo $PATH | cut -d: -f1`;
    assert.equal(await inside("installs", script), "pip\ngreeting\ngit\nuser\n0\n/src");
    await remove("installs");
  });

  it("are only described by the SDK where they need a public registry", async () => {
    const from = async (template: TemplateClass): Promise<unknown> => (JSON.parse(await Template.toJSON(template)) as { fromImage: string }).fromImage;
    const images = [
      Template().fromDebianImage(), Template().fromUbuntuImage("24.04"), Template().fromFedoraImage("40"), Template().fromAlpineImage("3.20"),
      Template().fromArchImage(), Template().fromPythonImage("3.13"), Template().fromNodeImage(), Template().fromBunImage(),
      Template().fromGCPRegistry("gcr.example/app", { serviceAccountJSON: {} }),
    ];
    assert.equal(
      (await Promise.all(images.map(from))).join(" "),
      "debian:stable ubuntu:24.04 fedora:40 alpine:3.20 archlinux:latest python:3.13 node:lts oven/bun:latest gcr.example/app",
    );
    assert.match(Template.toDockerfile(Template().fromBaseImage().aptInstall("jq").bunInstall("zod")), /apt-get install -y jq\nRUN bun install zod\n$/);
  });
});

describe("rebuilds", patience, () => {
  const dir = context({ "input": "first" });
  const stamp = (file: string): string => `od -An -N16 -tx8 /dev/urandom | tr -d " " >${file}`;
  const start = (): ReturnType<ReturnType<typeof Template>["fromBaseImage"]> => Template({ fileContextPath: dir }).fromBaseImage().runCmd(stamp("early"));
  const recipe = (): TemplateClass => start().copy("input", "input").runCmd(stamp("late"));
  const state = async (name = "cached"): Promise<string[]> => (await inside(name, "cat early late input")).split("\n");
  let first: Built, before: string[];

  it("skip the steps that have not changed, and say so", async () => {
    first = await build(recipe(), "cached", { tags: ["default", "v1"] });
    assert.deepEqual([first.cached, first.tags], ["", ["default", "v1"]]);
    before = await state();
    const again = await build(recipe(), "cached");
    assert.deepEqual([again.cached, again.templateId], ["base 1 2 3", first.templateId]);
    assert.match(again.log, /Skipping upload of 'input'/);
    assert.deepEqual(await state(), before);
    assert.match(await roost("df"), /\(cached steps\)/);
  });

  it("run a step whose files have changed, and all after it", async () => {
    writeFileSync(join(dir, "input"), "second");
    assert.equal((await build(recipe(), "cached")).cached, "base 1");
    const [early, late, input] = await state();
    assert.deepEqual([early === before[0], late === before[1], input], [true, false, "second"]);
    assert.deepEqual(await state("cached:v1"), before);
  });

  it("run what is forced", async () => {
    assert.equal((await build(start().copy("input", "input").skipCache().runCmd(stamp("late")), "cached")).cached, "base 1 2");
    assert.equal((await build(start(), "forced", { skipCache: true })).cached, "");
    assert.equal((await build(recipe(), "cached")).cached, "base 1");
    assert.notEqual((await state())[0], before[0]);
  });

  it("share no step, file or name with another organization", async () => {
    assert.equal(await Template.exists("cached", stranger), false);
    await failsWith(Template.getBuildStatus(first, stranger), BuildError, /404/);
    await failsWith(Template.getTags(first.templateId, stranger), TemplateError, /404/);
    await failsWith(build(Template().fromTemplate(first.templateId), "theirs", stranger), BuildError, /not found/);
    const theirs = await build(recipe(), "cached", stranger);
    assert.deepEqual([theirs.cached, theirs.log.includes("Uploaded 'input'"), theirs.templateId === first.templateId], ["", true, false]);
    for (const name of ["cached", "theirs"]) assert.equal(await Sandbox.deleteSnapshot(name, stranger), true);
  });

  it("leave the name alone when they fail, and name the step", async () => {
    const tags = await Template.getTags(first.templateId);
    const info = await Template.buildInBackground(start().runCmd("printf 'about to \\033[31mfail\\n'; exit 3"), "cached");
    await eventually(async () => (await Template.getBuildStatus(info)).status !== "building");
    const { status, reason, logEntries } = await Template.getBuildStatus(info);
    assert.deepEqual([status, reason?.step], ["error", "2"]);
    assert.match(reason?.message ?? "", /^step 2: RUN printf .*: the command ended with status 3$/);
    assert.deepEqual(reason?.logEntries.slice(1).map((entry) => `${entry.level} ${entry.message}`), ["info about to fail", `error ${String(reason?.message)}`]);
    assert.deepEqual((await Template.getBuildStatus(info, { logsOffset: 2 })).logEntries, logEntries.slice(2));
    assert.match(String(logEntries[0]), /\[info\] CACHED \[base\] FROM e2bdev\/base$/);
    assert.deepEqual(await Template.getTags(first.templateId), tags);
  });

  it("have tags that are moved and removed", async () => {
    assert.deepEqual(await Template.assignTags("cached:v1", ["stable", "default"]), { buildId: first.buildId, tags: ["stable", "default"] });
    await Template.removeTags("cached", "v1");
    const tags = await Template.getTags(first.templateId);
    assert.deepEqual(tags.map(({ tag, buildId }) => [tag, buildId]), [["default", first.buildId], ["stable", first.buildId]]);
    assertRecent(tags[0]?.createdAt);
    assert.deepEqual(await state(`default/cached:${first.buildId}`), before);
    const names = ["cached", "cached:stable", "cached:v1", "base", "code-interpreter-v1", "desktop"];
    assert.deepEqual(await Promise.all(names.map((name) => Template.exists(name))), [true, true, false, true, true, false]);
    // eslint-disable-next-line @typescript-eslint/no-deprecated
    assert.equal(await Template.aliasExists("missing"), false);
    await failsWith(Sandbox.create("cached:v1"), SandboxError, /404: .*it has: default, stable/);
    await failsWith(Template.assignTags("cached:v1", "x"), TemplateError, /404/);
    await failsWith(Template.assignTags("cached", ":x"), TemplateError, /400: .*not a valid tag/);
    await failsWith(Template.removeTags("missing", "x"), TemplateError, /404/);
  });

  it("are roost's images, and leave nothing behind", async () => {
    assert.match(await roost("image", "list"), /\ncached:stable .* E2B template, from base/);
    await roost("create", "plain", "--image", "cached:stable");
    assert.equal(await roost("exec", "plain", "--", "cat", "input"), "first");
    await roost("image", "save", "plain", "cached:own");
    await failsWith(build(recipe(), "cached:own"), BuildError, /400: .*does not replace one/);
    await failsWith(Template.assignTags("cached", "own"), TemplateError, /400: .*does not replace one/);
    assert.equal(await inside("cached:own", "cat input"), "first");
    await roost("destroy", "plain", "--force");
    await roost("image", "delete", "cached", "cached:stable", "cached:own", "forced");
    assert.equal(await Template.exists("cached"), false);
    await failsWith(Template.getBuildStatus(first), BuildError, /404/);
    assert.doesNotMatch(await roost("df"), /cached/);
  });
});

describe("start and ready commands", patience, () => {
  const server = "echo $(whoami) $PWD $GREETING >>starts; cp $NODE_EXTRA_CA_CERTS trusted; python3 -m http.server 8000 >/dev/null 2>&1 & sleep 0.2 &";
  const fetchStarts = "curl -s --retry 100 --retry-delay 1 --retry-connrefused localhost:8000/starts";

  it("run once, into every sandbox's memory, and again at a boot from the disk", async () => {
    const waits = [waitForPort(8000), waitForURL("http://localhost:8000/"), waitForProcess("python3"), waitForFile("starts"), waitForTimeout(1000)];
    const ready = new ReadyCmd([...waits.map((wait) => wait.getCmd()), "! pgrep -f absent", "test $GREETING = built"].join(" && "));
    const built = await build(Template().fromTemplate("base").setWorkdir("/srv/www").setEnvs({ GREETING: "built" }).setStartCmd(server, ready), "web");
    assert.doesNotMatch(built.log, /netlink/);
    const sandbox = await Sandbox.create("web", { ...lasting, envs: { GREETING: "created" } });
    assert.equal(await sh(sandbox, "curl -s localhost:8000/starts; echo $GREETING"), "user /srv/www built\ncreated");
    await sh(sandbox, "cmp trusted $NODE_EXTRA_CA_CERTS"); // or network.rules would fail its requests
    await sandbox.pause({ ...lasting, keepMemory: false });
    await sandbox.connect(lasting);
    assert.equal(await sh(sandbox, fetchStarts), "user /srv/www built\nuser /srv/www created");
    await sandbox.kill();
  });

  it("are inherited, with the user, the directory and the variables", async () => {
    await build(Template().fromTemplate("web").runCmd("! pgrep python3 && echo $GREETING step >starts").setReadyCmd(waitForPort(8000)), "derived");
    await remove("web");
    assert.equal(await inside("derived", "curl -s localhost:8000/starts"), "built step\nuser /srv/www built");
    await remove("derived");
  });

  it("fail the build if the start command fails", async () => {
    const lines: string[] = [];
    const failing = Template().fromBaseImage().setStartCmd("printf 'no config'; exit 7", "false");
    await failsWith(build(failing, "failing", { onBuildLogs: (entry) => lines.push(entry.message) }), BuildError, /^finalize: the start command: it ended with status 7$/);
    assert.ok(lines.includes("no config"), lines.join("\n"));
    assert.equal(await Template.exists("failing"), false);
    await remove("failing");
  });

  it("leave E2B's interpreter server out, and the kernel warm", async () => {
    const template = Template()
      .fromImage("e2bdev/code-interpreter:latest")
      .setEnvs({ FROM_TEMPLATE: "yes" })
      .setStartCmd("sudo /root/.jupyter/start-up.sh", waitForURL("http://localhost:49999/health"));
    await build(template, "analysis", { memoryMB: 1024 });
    const sandbox = await Interpreter.create("analysis", lasting);
    assert.match(await sh(sandbox, "cat $(pgrep python | sed 's|.*|/proc/&/maps|') | grep -m1 pandas", "root"), /pandas/);
    const execution = await sandbox.runCode("import os; os.environ['FROM_TEMPLATE'] + ' ' + os.environ['E2B_SANDBOX_ID']", { timeoutMs: 600_000 });
    assert.deepEqual([execution.text, execution.executionCount], [`yes ${sandbox.sandboxId}`, 1]);
    await sandbox.kill();
    const waiting = Template().fromTemplate("analysis").setReadyCmd("nc -z localhost 49999");
    await failsWith(build(waiting, "analysis"), BuildError, /port 49999, where nothing listens/);
    await remove("analysis");
  });
});

describe("a build that cannot be", patience, () => {
  it("is refused with the way forward", async () => {
    const base = Template().fromBaseImage();
    await failsWith(build(base, ""), TemplateError, /Name must be provided/);
    await failsWith(build(base, "refused", { apiKey: "e2b_00" }), AuthenticationError, /roost e2b env/);
    await failsWith(build(base, "two words"), BuildError, /400: .*not a valid name/);
    await failsWith(build(base, "code-interpreter-v1"), BuildError, /400: .*built-in/);
    await failsWith(build(base, "refused", { memoryMB: 1 }), BuildError, /400: memory must be between/);
    await failsWith(build(base, "refused", await makeKey({ actions: ["read", "images"] })), BuildError, /403: .*"exec"/);
    const aws = Template().fromAWSRegistry("registry.example/app", { accessKeyId: "id", secretAccessKey: "key", region: "region" });
    await failsWith(build(aws, "refused"), BuildError, /400: .*aws ecr get-login-password/);
    await failsWith(build(Template().fromTemplate("mcp-gateway").addMcpServer("exa"), "refused"), BuildError, /does not have E2B's template "mcp-gateway"/);
    const container = Template().fromTemplate("devcontainer").betaDevContainerPrebuild("/c").betaSetDevContainerStart("/c");
    await failsWith(build(container, "refused"), BuildError, /fromDockerfile/);
    await remove("refused");
  });

  it("fails where its sandboxes could run nothing", async () => {
    const template = Template().fromBaseImage().setUser("user:absent");
    await failsWith(build(template, "refused"), BuildError, /^finalize: the template's user: .*no group "absent"; add it, or name another$/);
    await remove("refused");
  });

  it("fails in its upload when the organization may store no more", async () => {
    await roost("limits", "set", "--org", "other", "--disk", "0");
    try {
      const template = Template({ fileContextPath: context({ "file": "" }) }).fromBaseImage().copy("file", "file");
      await failsWith(build(template, "refused", stranger), FileUploadError, /Too Many Requests/);
    } finally {
      await roost("limits", "set", "--org", "other", "--disk", "none");
    }
    assert.equal(await Sandbox.deleteSnapshot("refused", stranger), true);
  });

  it("is shown by the SDK's own logger", (t) => {
    const written = t.mock.method(process.stdout, "write", () => true);
    defaultBuildLogger()(new LogEntry(new Date(), "info", "a line"));
    written.mock.restore();
    assert.match(String(written.mock.calls[0]?.arguments[0]), /a line/);
  });
});
