import assert from "node:assert/strict";
import { afterEach, describe, it } from "node:test";
import { APIError } from "@fly/sprites";
import { assertHas, baseURL, client, patience, putToSleep, suiteSprite, token } from "./harness.js";

/** Does what a plan does at Sprites, and returns what counts against the limits. */
async function setLimits(limits: Record<string, number | null>): Promise<{ creations: number; running: number }> {
  const headers = { Authorization: `Bearer ${token}` };
  const response = await fetch(`${baseURL}/v1/limits`, { method: "PATCH", headers, body: JSON.stringify(limits) });
  assert.equal(response.status, 200);
  return ((await response.json()) as { used: { creations: number; running: number } }).used;
}

async function refusal(call: Promise<unknown>): Promise<APIError> {
  const error = await call.then(() => undefined, (thrown: unknown) => thrown);
  assert.ok(error instanceof APIError && error.isRateLimitError(), `got ${String(error)}, want a 429`);
  return error;
}

describe("limits", patience, () => {
  const sprite = suiteSprite("limits");
  afterEach(() => setLimits({ creations: null, running: null, warm: null }));

  it("on the creation rate say how long to wait", async () => {
    const { creations } = await setLimits({ creation_window_seconds: 3600 });
    await setLimits({ creations });
    const error = await refusal(client.createSprite("refused"));
    assert.ok(error.isCreationRateLimited() && !error.isConcurrentLimitExceeded());
    assertHas(error, { limit: creations, currentCount: creations, windowSeconds: 3600, upgradeAvailable: false });
    assertHas(error, { rateLimitLimit: creations, rateLimitRemaining: 0, retryAfterHeader: error.retryAfterSeconds });
    const wait = error.getRetryAfterSeconds() ?? 0;
    assert.ok(wait > 0 && wait <= 3600, `it says to wait ${wait} s`);
    assert.ok(Math.abs((error.rateLimitReset ?? 0) - Date.now() / 1000 - wait) < 60);
  });

  it("on running machines show in the list, and refuse a create and a wake", async () => {
    assertHas(await client.listSprites(), { runningLimit: undefined, warmLimit: undefined });
    await putToSleep(sprite, "pause");
    const { running } = await setLimits({ running: 0, warm: 50 });
    assertHas(await client.listSprites(), { runningLimit: 0, warmLimit: 50 });
    for (const call of [() => client.createSprite("refused"), () => sprite.restart()]) {
      const error = await refusal(call());
      assert.ok(error.isConcurrentLimitExceeded());
      assertHas(error, { limit: 0, currentCount: running, retryAfterSeconds: undefined });
    }
  });
});
