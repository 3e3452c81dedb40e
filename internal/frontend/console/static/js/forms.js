// Sends forms. One that is refused keeps what was typed, and says why.
import { closeDialog, confirmForm, showDialog } from "./dialogs.js";
import { closePopovers, machineAt, parse } from "./dom.js";
import { describe, notify, report } from "./notices.js";
import { refresh, visit } from "./pages.js";
import { demand, isHTML } from "./server.js";

/** The milliseconds after which a dialog says that there is no need to wait. */
const patience = 3000;

/** @type {WeakSet<HTMLFormElement>} */
const underWay = new WeakSet();

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} [button]
 * @returns {URLSearchParams}
 */
function fields(form, button) {
  const all = new URLSearchParams();
  for (const [name, value] of new FormData(form, button)) {
    if (typeof value === "string") all.append(name, value);
  }
  return all;
}

/**
 * Goes to the page that a GET form asks for.
 * @param {HTMLFormElement} form
 * @returns {Promise<void>}
 */
export function search(form) {
  const query = String(new URLSearchParams([...fields(form)].filter(([, value]) => value)));
  return visit((form.getAttribute("action") ?? "") + (query && `?${query}`), "instant" in form.dataset ? "replace" : "push");
}

/**
 * Does what the answer to an action asks for. A visitor who has gone on stays where they are.
 * @param {Response} answer
 * @param {HTMLFormElement} form
 * @param {boolean} awaited
 * @returns {Promise<void>}
 */
async function conclude(answer, form, awaited) {
  const [next, notice] = [answer.headers.get("Roost-Location"), answer.headers.get("Roost-Notice")];
  if (isHTML(answer)) showDialog(parse(await answer.text()), machineAt(form)); // in any case: it may hold a secret
  else if (form.closest("dialog")) closeDialog();
  if (notice) notify(decodeURIComponent(notice));
  if (!next || !awaited) await refresh();
  else if (/^\/console(\/|$)/.test(next)) await visit(next, "push");
  else location.assign(next);
}

/**
 * Says in a dialog, after a while, that closing it cancels nothing.
 * @param {HTMLFormElement} form
 * @returns {() => void} takes that back
 */
function excuseDelay(form) {
  const cancel = form.querySelector("footer [data-close]");
  if (!cancel) return () => undefined;
  const label = cancel.textContent;
  const note = Object.assign(document.createElement("p"), {
    className: "callout", role: "status", textContent: "This takes a while. You can close this dialog and go on; only keep the tab open.",
  });
  const timer = setTimeout(() => {
    form.querySelector("[role=alert]")?.before(note);
    cancel.textContent = "Close";
  }, patience);
  return () => {
    clearTimeout(timer);
    note.remove();
    cancel.textContent = label;
  };
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 * @returns {Promise<void>}
 */
async function post(form, button) {
  const alert = form.querySelector("[role=alert]");
  const [from, inDialog, retract] = [location.pathname, form.closest("dialog") !== null, excuseDelay(form)];
  underWay.add(form);
  alert?.replaceChildren();
  button?.setAttribute("aria-busy", "true");
  try {
    const answer = await demand(form.getAttribute("action") ?? "", { method: "POST", body: fields(form, button), machine: machineAt(form) });
    const awaited = inDialog ? form.isConnected : location.pathname === from;
    if (awaited) closePopovers();
    await conclude(answer, form, awaited).catch(report);
  } catch (error) {
    if (!alert?.isConnected) throw error;
    alert.textContent = describe(error);
    alert.scrollIntoView({ block: "nearest" });
  } finally {
    retract();
    underWay.delete(form);
    button?.removeAttribute("aria-busy");
  }
}

/** @param {SubmitEvent} event */
export function onSubmit(event) {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || event.defaultPrevented || "plain" in form.dataset) return;
  event.preventDefault();
  if (form.getAttribute("method") === "get") search(form).catch(report);
  else if (form.dataset.warning) confirmForm(form);
  else if (!underWay.has(form)) post(form, event.submitter).catch(report);
}
