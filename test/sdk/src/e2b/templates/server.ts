// A template as people write them, with a package from Debian's mirror.

import assert from "node:assert/strict";
import { it } from "node:test";
import { Template, Volume, waitForPort, type TemplateClass } from "e2b";
import { patience } from "../harness.js";
import { build, context, inside } from "./building.js";

it("builds a server, changes it from the cache, and starts it with a volume too", patience, async () => {
  const site = (text: string): TemplateClass =>
    Template({ fileContextPath: context({ "index.html": text }) })
      .fromBaseImage()
      .aptInstall("busybox", { noInstallRecommends: true })
      .copy("index.html", "www/")
      .setStartCmd("busybox httpd -p 8000 -h www", waitForPort(8000));
  await build(site("first"), "site", { minFreeDiskMb: 150 << 10 });
  assert.equal((await build(site("second"), "site", { minFreeDiskMb: 150 << 10 })).cached, "base 1");
  assert.equal(await inside("site", "curl -s localhost:8000; test $(df -BG --output=avail / | tr -dc 0-9) -ge 150"), "second");
  const volumeMounts = { "/data": await Volume.create("data") };
  assert.equal(await inside("site", "curl -s --retry 100 --retry-delay 1 --retry-connrefused localhost:8000", { volumeMounts }), "second");
});
