// Goes from page to page without loading the document again.
import { closePopovers, find, parse } from "./dom.js";
import { draw } from "./draw.js";
import { describe } from "./notices.js";
import { ask, isHTML } from "./server.js";

const app = find(document, "#app", HTMLElement);
/** @typedef {"push" | "replace" | "stay"} How what becomes of the browser's history */
/** @type {{path: string, how: How, request: AbortController} | undefined} */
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
 * Stands in for a page that the address bar already names.
 * @param {unknown} error
 */
function showFailure(error) {
  const card = parse(find(document, "#failure", HTMLTemplateElement).innerHTML);
  find(card, "[role=alert]", HTMLElement).textContent = describe(error);
  shown = shownWithQuery = "";
  draw(app, card);
  arrive(true);
  document.dispatchEvent(new Event("roost:page"));
}

/**
 * Shows the page at a path. A later call cancels it.
 * @param {string} path
 * @param {How} how
 * @returns {Promise<void>}
 */
export async function visit(path, how) {
  loading?.request.abort();
  const mine = (loading = { path, how, request: new AbortController() });
  const again = how === "stay" && path === shownWithQuery;
  document.body.ariaBusy = "true";
  try {
    const answer = await ask(path, { want: "page", again, signal: mine.request.signal });
    const [text, next] = [await answer.text(), answer.headers.get("Roost-Location")];
    if (next) {
      await visit(next, how === "stay" ? "replace" : how);
      return;
    }
    if (!isHTML(answer)) throw new Error(answer.headers.has("Roost-Assets") ? text : `The server answered ${answer.status}.`);
    if (how === "push" && path !== here()) history.pushState(null, "", path);
    else if (how === "replace") history.replaceState(null, "", path);
    const upgraded = answer.headers.get("Roost-Assets") !== document.documentElement.dataset.assets;
    if (upgraded && !document.querySelector("dialog[open]")) { // a dialog may hold a secret that is shown once
      location.reload();
      return;
    }
    const before = shown;
    [shown, shownWithQuery] = [location.pathname, here()];
    if (how === "push") closePopovers();
    draw(app, parse(text), { typing: again || (how === "replace" && before === shown) });
    document.title = `${find(app, "[data-title]", HTMLElement).dataset.title ?? ""} · roost`;
    if (before !== shown) arrive(before === "");
    else if (how === "push") scrollTo(0, 0);
    document.dispatchEvent(new Event("roost:page"));
  } catch (error) {
    if (loading !== mine || shownWithQuery === here()) throw error;
    showFailure(error);
  } finally {
    if (loading === mine) {
      loading = undefined;
      document.body.ariaBusy = "false";
    }
  }
}

/**
 * Draws the present page again, or the one that the visitor is on the way to.
 * @returns {Promise<void>}
 */
export function refresh() {
  return visit(loading?.path ?? here(), loading?.how ?? "stay");
}
