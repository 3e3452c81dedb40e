import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { describe, it } from "node:test";
import { ProxyManager, type PortNotification, type ProxySession, type SpriteCommand } from "@fly/sprites";
import { assertHas, client, eventually, patience, putToSleep, spawned, suiteSprite, transcript } from "./harness.js";
import { sdk } from "./surface.js";

// Answers a line with its own port and that line, and hangs up. Under gVisor, a
// pause interrupts accept.
const echo = `
use IO::Socket::INET;
$| = 1;
$server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:$ARGV[0]", Listen => 8) or die;
print "listening\\n";
for (;;) { $peer = $server->accept or next; print $peer "$ARGV[0] " . <$peer>; close $peer }`;

function ask(proxy: ProxySession, line: string): Promise<string> {
  const socket = connect(Number(proxy.localAddr()?.split(":")[1]), "localhost");
  socket.write(line);
  return text(socket);
}

describe("ports", patience, () => {
  const sprite = suiteSprite("ports");

  async function listen(port: number): Promise<SpriteCommand> {
    const server = await spawned(sprite.spawn("perl", ["-e", echo, String(port)]));
    await transcript(server.stdout)("listening");
    return server;
  }

  async function stop(server: SpriteCommand): Promise<void> {
    server.kill();
    await server.wait();
  }

  it("are watched as they open and close", async () => {
    const first = await listen(7001);
    const watcher = await sprite.watchPorts();
    const list = await watcher.next();
    assert.ok(list?.type === "port_list");
    assert.deepEqual(list.ports.map((p) => [p.address, p.port]), [["127.0.0.1", 7001]]);

    const second = await listen(7002);
    const opened = (await watcher.next()) as PortNotification;
    assertHas(opened, { type: "port_opened", address: "127.0.0.1", port: 7002 });
    assert.ok(opened.pid > 1);
    await stop(second);
    for await (const event of watcher) {
      assertHas(event, { type: "port_closed", port: 7002 });
      break;
    }
    assert.equal(watcher.isClosed(), true);
    await stop(first);
  });

  it("are announced to a command with a terminal", async () => {
    const server = sprite.spawn("perl", ["-e", echo, "7003"], { tty: true });
    const messages: Partial<PortNotification>[] = [];
    server.on("message", (message: Partial<PortNotification>) => messages.push(message));
    await eventually(() => messages.some((m) => m.type === "port_opened" && m.port === 7003));
    await stop(server);
  });

  it("are reached through the proxy, which wakes the sprite", async () => {
    const servers = [await listen(7004), await listen(7005)];
    const proxies = [
      await sprite.proxyPort(0, 7004),
      ...(await sprite.proxyPorts([{ localPort: 0, remotePort: 7005, remoteHost: "127.0.0.1" }])),
      await sdk.proxyPort(client, sprite.name, 0, 7004, "localhost"),
      ...(await sdk.proxyPorts(client, sprite.name, [{ localPort: 0, remotePort: 7005 }])),
    ];
    const manager = new ProxyManager();
    await putToSleep(sprite, "pause");
    for (const proxy of proxies) {
      manager.addSession(proxy);
      const line = "x".repeat(200_000) + "\n";
      const answer = await ask(proxy, line);
      assert.ok(answer === `${proxy.remotePort} ${line}`, `got ${answer.length} bytes, starting with "${answer.slice(0, 20)}"`);
    }
    const closed = manager.waitAll();
    manager.closeAll();
    await closed;
    await Promise.all(servers.map(stop));
  });

  it("end a proxied connection if they are closed", async () => {
    const proxy = await sprite.proxyPort(0, 7999);
    await once(connect(Number(proxy.localAddr()?.split(":")[1]), "localhost").resume(), "close");
    proxy.close();
  });
});
