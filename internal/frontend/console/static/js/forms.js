// Sends forms. One that is refused keeps what was typed, and says why.
import { closeDialog, confirmForm, showDialog } from "./dialogs.js";
import { closePopovers, parse } from "./dom.js";
import { describe, notify, report } from "./notices.js";
import { refresh, visit } from "./pages.js";
import { demand, isHTML } from "./server.js";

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
 * Does what the answer to an action asks for.
 * @param {Response} answer
 * @param {boolean} fromDialog
 * @returns {Promise<void>}
 */
async function conclude(answer, fromDialog) {
  const [next, notice] = [answer.headers.get("Roost-Location"), answer.headers.get("Roost-Notice")];
  if (isHTML(answer)) showDialog(parse(await answer.text()));
  else if (fromDialog) closeDialog();
  if (notice) notify(decodeURIComponent(notice));
  if (next && !/^\/console(\/|$)/.test(next)) location.assign(next);
  else await (next ? visit(next, "push") : refresh());
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 * @returns {Promise<void>}
 */
async function post(form, button) {
  const alert = form.querySelector("[role=alert]");
  underWay.add(form);
  alert?.replaceChildren();
  button?.setAttribute("aria-busy", "true");
  try {
    const answer = await demand(form.getAttribute("action") ?? "", { method: "POST", body: fields(form, button) });
    closePopovers();
    await conclude(answer, form.closest("dialog") !== null).catch(report);
  } catch (error) {
    if (!alert?.isConnected) throw error;
    alert.textContent = describe(error);
    alert.scrollIntoView({ block: "nearest" });
  } finally {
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
