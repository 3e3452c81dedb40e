// Goes from page to page without loading the document again.
import { closePopovers, find, parse } from "./dom.js";
import { draw } from "./draw.js";
import { ask, isHTML } from "./server.js";

const app = find(document, "#app", HTMLElement);
/** @type {AbortController | undefined} */
let loading;
let shown = "";
let shownWithQuery = "";

/** @returns {string} */
export function here() {
  return location.pathname + location.search;
}

/** @returns {boolean} */
export function isLoading() {
  return loading !== undefined;
}

/** @param {boolean} first */
function arrive(first) {
  scrollTo(0, 0);
  app.querySelector(".tabs [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
  const wanted = app.querySelector("[autofocus]");
  const kept = document.activeElement?.matches(".tabs a");
  if (wanted instanceof HTMLElement) wanted.focus();
  else if (!first && !kept) find(app, "main", HTMLElement).focus({ preventScroll: true });
}

/**
 * Shows the page at a path. A later call cancels it.
 * @param {string} path
 * @param {"push" | "replace" | "stay"} how what becomes of the browser's history
 * @returns {Promise<void>}
 */
export async function visit(path, how) {
  loading?.abort();
  const mine = (loading = new AbortController());
  document.body.ariaBusy = "true";
  try {
    const answer = await ask(path, { want: "page", again: how === "stay" && path === shownWithQuery, signal: mine.signal });
    const [text, next] = [await answer.text(), answer.headers.get("Roost-Location")];
    if (next) {
      await visit(next, how === "stay" ? "replace" : how);
      return;
    }
    if (!isHTML(answer)) throw new Error(answer.headers.has("Roost-Assets") ? text : `The server answered ${answer.status}.`);
    if (how === "push" && path !== here()) history.pushState(null, "", path);
    else if (how === "replace") history.replaceState(null, "", path);
    if (answer.headers.get("Roost-Assets") !== document.documentElement.dataset.assets) {
      location.reload(); // the server has been upgraded
      return;
    }
    const before = shown;
    [shown, shownWithQuery] = [location.pathname, here()];
    if (how === "push") closePopovers();
    draw(app, parse(text), { typing: how !== "push" && before === shown });
    document.title = `${find(app, "[data-title]", HTMLElement).dataset.title ?? ""} · roost`;
    if (before !== shown) arrive(before === "");
    else if (how === "push") scrollTo(0, 0);
    document.dispatchEvent(new Event("roost:page"));
  } finally {
    if (loading === mine) {
      loading = undefined;
      document.body.ariaBusy = "false";
    }
  }
}

/**
 * Draws the present page again.
 * @returns {Promise<void>}
 */
export function refresh() {
  return visit(here(), "stay");
}
