// Keeps parts of a page up to date while it is in view. An element with an id and
// data-live is drawn again from that path whenever a machine changes, or with
// data-machine only that one, and with data-every also each so many seconds.
import { find, parse } from "./dom.js";
import { draw } from "./draw.js";
import { isLoading, refresh } from "./pages.js";
import { ask, isHTML, openSocket } from "./server.js";

const offline = find(document, "#offline", HTMLElement);
/** The most milliseconds of rest after a drawing. */
const longestRest = 2000;

/** @type {{path: string, socket: WebSocket} | undefined} */
let following;
/** @type {Set<HTMLElement>} */
const stale = new Set();
/** @type {WeakMap<HTMLElement, number>} */
const drawnAt = new WeakMap();
let drawing = false;

/** @returns {HTMLElement[]} */
function parts() {
  return [...document.querySelectorAll("[data-live]")].filter((part) => part instanceof HTMLElement);
}

/**
 * @param {HTMLElement} part
 * @returns {Promise<void>}
 */
async function redraw(part) {
  const path = part.dataset.live ?? "";
  const answer = await ask(path).catch(() => undefined);
  offline.hidden = !part.isConnected || Boolean(answer?.headers.has("Roost-Assets"));
  if (!answer) return; // the next second takes it up
  const fresh = isHTML(answer) ? parse(await answer.text()).getElementById(part.id) : null;
  if (!part.isConnected || part.dataset.live !== path || isLoading()) return;
  if (fresh) draw(part, fresh);
  else if ([401, 403, 404].includes(answer.status)) await refresh(); // the page says what has happened
}

/** Draws the stale parts one at a time, and rests after each, so that a slow server is not asked for more. */
async function catchUp() {
  if (drawing) return;
  drawing = true;
  for (const part of stale) {
    if (isLoading()) break; // the next second takes it up
    stale.delete(part);
    const began = Date.now();
    drawnAt.set(part, began);
    if (part.isConnected) await redraw(part).catch(() => undefined);
    await new Promise((rested) => setTimeout(rested, Math.min(3 * (Date.now() - began), longestRest)));
  }
  drawing = false;
}

/** @param {(part: HTMLElement) => boolean} affected */
function outdate(affected) {
  for (const part of parts().filter(affected)) stale.add(part);
  void catchUp();
}

/** Opens or closes the socket that tells of changes, as the page needs. */
function follow() {
  const frame = document.querySelector("[data-changes]");
  const path = document.hidden || parts().length === 0 ? undefined : frame?.getAttribute("data-changes");
  if (following?.path === path) return;
  following?.socket.close();
  following = path ? { path, socket: openSocket(path) } : undefined;
  const mine = following;
  if (!mine) return;
  mine.socket.onopen = () => outdate(() => true); // it may have missed something
  mine.socket.onmessage = (/** @type {MessageEvent<string>} */ { data }) => {
    const names = data.split(" ");
    outdate(({ dataset: { machine } }) => !machine || names.includes(machine));
  };
  mine.socket.onclose = () => {
    if (following !== mine) return;
    outdate(() => true); // the sign-in may have ended
    setTimeout(() => {
      if (following === mine) following = undefined;
      follow();
    }, 2000);
  };
}

/**
 * @param {HTMLElement} part
 * @returns {boolean}
 */
function isDue(part) {
  if (!drawnAt.has(part)) drawnAt.set(part, Date.now());
  return Date.now() - (drawnAt.get(part) ?? 0) >= Number(part.dataset.every) * 1000;
}

export function startLiveParts() {
  document.addEventListener("roost:page", () => {
    offline.hidden = true;
    follow();
  });
  document.addEventListener("visibilitychange", follow);
  setInterval(() => {
    if (!document.hidden) outdate((part) => isDue(part) || !offline.hidden);
  }, 1000);
}
