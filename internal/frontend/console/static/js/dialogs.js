// The one dialog, which is outside the page so that drawing the page leaves it alone.
import { around, closePopovers, find, machineAt, parse } from "./dom.js";
import { settleWidgets } from "./draw.js";
import { demand } from "./server.js";
import { writeTimes } from "./times.js";

const dialog = find(document, "#dialog", HTMLDialogElement);

let turn = 0;

/**
 * @param {ParentNode} content
 * @param {string} [machine] the mark of the one that it is about
 */
export function showDialog(content, machine = "") {
  turn++;
  dialog.dataset.machineMark = machine;
  closePopovers();
  writeTimes(content);
  dialog.close();
  dialog.replaceChildren(...content.childNodes);
  dialog.showModal();
  const field = dialog.querySelector("input[autofocus]");
  if (field instanceof HTMLInputElement && field.type === "text") field.setSelectionRange(field.value.length, field.value.length);
  settleWidgets();
}

export function closeDialog() {
  dialog.close();
}

/**
 * Shows the dialog that the server has at a path, unless the visitor has gone on before it comes.
 * @param {string} path
 * @param {Element} [opener]
 * @returns {Promise<void>}
 */
export async function openDialog(path, opener = document.body) {
  const [mine, from, machine] = [++turn, location.pathname, machineAt(opener)];
  const html = await (await demand(path, { machine })).text();
  if (turn === mine && location.pathname === from) showDialog(parse(html), machine);
}

/**
 * Asks before a form with data-question and data-warning is sent.
 * @param {HTMLFormElement} form
 */
export function confirmForm(form) {
  const sheet = parse(`<form method="post" class="sheet"><h2 id="dialog-title"></h2>
    <div class="stack"><p class="muted"></p><p class="callout bad" role="alert"></p></div>
    <footer><button type="button" class="button" data-close>Cancel</button><button class="button primary"></button></footer></form>`);
  const [button, verb] = [find(form, "button", HTMLElement), find(sheet, ".primary", HTMLElement)];
  find(sheet, "form", HTMLElement).setAttribute("action", form.getAttribute("action") ?? "");
  find(sheet, "h2", HTMLElement).textContent = form.dataset.question ?? "";
  find(sheet, ".muted", HTMLElement).textContent = form.dataset.warning ?? "";
  verb.textContent = button.textContent.trim() || button.ariaLabel;
  verb.classList.toggle("danger", button.classList.contains("danger"));
  showDialog(sheet, machineAt(form));
}

dialog.addEventListener("click", (event) => {
  // The second half of a double click may land on a button that the first half has brought.
  if (event.detail > 1 && around(event, "footer button")) event.preventDefault();
  else if (around(event, "[data-close]")) dialog.close();
});

dialog.addEventListener("close", () => {
  if (dialog.open) return; // another has taken its place
  dialog.replaceChildren(); // it may have shown a secret
  settleWidgets();
});
