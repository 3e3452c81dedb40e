// Starts the console. The server draws every page; these scripts fetch and place them.
import { startControls } from "./controls.js";
import { closeDialog, openDialog } from "./dialogs.js";
import { around, find } from "./dom.js";
import { onSubmit, search } from "./forms.js";
import { startLiveParts } from "./live.js";
import { report } from "./notices.js";
import { here, visit } from "./pages.js";
import { onKeyChange } from "./server.js";
import { writeTimes } from "./times.js";

let typing = 0;

/** @param {MouseEvent} event */
function onClick(event) {
  if (event.defaultPrevented) return;
  const opener = around(event, "[data-dialog]");
  if (opener && opener.ariaBusy !== "true") {
    opener.ariaBusy = "true";
    openDialog(opener.dataset.dialog ?? "", opener).catch(report).finally(() => (opener.ariaBusy = null));
  }
  if (around(event, "[data-retry]")) showAgain();
  const path = around(event, "a[href]:not([target], [download])")?.getAttribute("href");
  if (path === "#main") {
    event.preventDefault();
    find(document, path, HTMLElement).focus();
  } else if (path?.startsWith("/console") && !(event.metaKey || event.ctrlKey || event.shiftKey || event.altKey)) {
    event.preventDefault();
    clearTimeout(typing);
    closeDialog();
    visit(path, "push").catch(report);
  }
}

/**
 * Sends a GET form with data-instant as soon as typing stops.
 * @param {Event} event
 */
function onInput(event) {
  const form = around(event, "form[data-instant]");
  if (!(form instanceof HTMLFormElement)) return;
  clearTimeout(typing);
  typing = setTimeout(() => {
    if (form.isConnected && "instant" in form.dataset) search(form).catch(report);
  }, 150);
}

function showAgain() {
  clearTimeout(typing);
  closeDialog();
  visit(here(), "stay").catch(report);
}

find(document, "#unloaded", HTMLElement).hidden = true;
document.addEventListener("click", onClick);
document.addEventListener("input", onInput);
document.addEventListener("submit", onSubmit);
addEventListener("popstate", showAgain);
onKeyChange(showAgain);
setInterval(() => writeTimes(document), 20000);
startControls();
startLiveParts();
showAgain();
