// Builds from the test's own registry. Only the operator may pull from loopback.

import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { BuildError, Template, waitForPort, waitForProcess, waitForURL } from "e2b";
import { setting } from "../fence.js";
import { eventually, failsWith, operatorToken, patience, restartServer, roost } from "../harness.js";
import { build, inside } from "./building.js";

const registry = setting("ROOST_TEST_REGISTRY");
const credentials = { username: setting("ROOST_TEST_USERNAME"), password: setting("ROOST_TEST_PASSWORD") };
const operator = { apiKey: operatorToken };

describe("fromImage", patience, () => {
  const image = `${registry}/private/app:1`;

  it("needs the right credentials, and a registry that machines may reach", async () => {
    await failsWith(build(Template().fromImage(image), "app", operator), BuildError, /^base: /);
    await failsWith(build(Template().fromImage(image, { ...credentials, password: "wrong" }), "app", operator), BuildError, /^base: /);
    await failsWith(build(Template().fromImage(image, credentials), "app"), BuildError, /^base: .*--allow-private/);
    assert.doesNotMatch(await roost("image", "list"), /private/);
  });

  it("builds on an image without bash or the user, and keeps its variables", async () => {
    const template = Template().fromImage(image, credentials).runCmd("echo $(whoami) $PWD $OF_IMAGE $(own-tool) >note");
    assert.match((await build(template, "app", operator)).log, /Pulling/);
    assert.equal(await inside("app", "cat note; own-tool"), "user /home/user yes found\nfound");
    const again = await build(template, "app", operator);
    assert.deepEqual([again.cached, again.log.includes("Pulling")], ["base 1", false]);
    assert.match((await build(template, "app", { ...operator, skipCache: true })).log, /has not changed/);
  });

  it("waits for a port and a process without ss and pgrep, and says at once that curl is missing", async () => {
    const start = (): ReturnType<ReturnType<typeof Template>["fromTemplate"]> => Template().fromTemplate("app");
    const holds = [waitForPort(8000), waitForProcess("busybox")].map((wait) => wait.getCmd());
    const fails = [waitForPort(800), waitForProcess("absent")].map((wait) => `! ${wait.getCmd()}`);
    await build(start().runCmd("! command -v ss && ! command -v pgrep").setStartCmd("busybox httpd -f -p 8000", [...holds, ...fails].join(" && ")), "served");
    assert.equal(await inside("served", "busybox wget -qO- 127.0.0.1:8000/note"), "user /home/user yes found");
    await failsWith(build(start().setReadyCmd(waitForURL("http://localhost:8000/")), "served"), BuildError, /the ready command: the image has no curl/);
  });

  it("signs in to Google's registries with the service account's key", async () => {
    await build(Template().fromGCPRegistry(`${registry}/private/google:1`, { serviceAccountJSON: { private_key: credentials.password } }), "google", operator);
    assert.equal(await inside("google", "echo $OF_IMAGE"), "yes");
  });
});

describe("a restart of the server", patience, () => {
  it("fails the builds under way, and keeps the templates and the cached steps", async () => {
    const start = (): ReturnType<ReturnType<typeof Template>["fromTemplate"]> => Template().fromTemplate("app").runCmd("touch kept");
    const info = await Template.buildInBackground(start().runCmd("sleep 100000"), "later");
    await eventually(async () => (await Template.getBuildStatus(info)).logEntries.some((entry) => entry.message.includes("RUN sleep")));
    await restartServer();
    const { status, reason } = await Template.getBuildStatus(info);
    assert.equal(status, "error");
    assert.match(reason?.message ?? "", /the server stopped during the build/);
    assert.equal((await build(start(), "later")).cached, "base 1");
    assert.equal(await inside("later", "ls kept note"), "kept\nnote");
  });
});
