// Changes the document to what the server has drawn, and keeps what the visitor is doing:
// the focus, what is being typed, open menus, and widgets.
import { Idiomorph } from "../third_party/idiomorph/idiomorph.esm.js";
import { find } from "./dom.js";
import { report } from "./notices.js";
import { writeTimes } from "./times.js";

/**
 * A module in widgets/, which an element names in data-widget. The element's content is
 * then the module's, until one with another id or data-source replaces it.
 * @typedef {{mount(element: HTMLElement, removed: AbortSignal): void | Promise<void>}} Widget
 */

/** @type {Map<HTMLElement, AbortController>} */
const widgets = new Map();

/**
 * @param {HTMLElement} element
 * @returns {string}
 */
function identity(element) {
  return [element.id, element.dataset.widget, element.dataset.source].join(" ");
}

/**
 * @param {HTMLElement} element
 * @param {AbortSignal} removed
 */
async function mount(element, removed) {
  /** @type {unknown} */
  const module = await import(`./widgets/${element.dataset.widget ?? ""}.js`).catch((/** @type {unknown} */ error) => {
    find(document, "#unloaded", HTMLElement).hidden = false; // a browser does not ask for a module twice
    throw error;
  });
  if (!removed.aborted) await /** @type {Widget} */ (module).mount(element, removed);
}

/** Stops the widgets that have left the document, and starts those that have come. */
export function settleWidgets() {
  for (const [element, life] of widgets) {
    if (!element.isConnected) {
      life.abort();
      widgets.delete(element);
    }
  }
  for (const element of document.querySelectorAll("[data-widget]")) {
    if (element instanceof HTMLElement && !widgets.has(element)) {
      const life = new AbortController();
      widgets.set(element, life);
      mount(element, life.signal).catch(report);
    }
  }
}

/**
 * Makes an element's content that of fresh.
 * @param {Element} element
 * @param {ParentNode} fresh
 * @param {{typing?: boolean}} [options] typing keeps the value of the field that has the focus
 */
export function draw(element, fresh, { typing = true } = {}) {
  writeTimes(fresh);
  const staying = [...fresh.querySelectorAll("[data-widget]")].filter((e) => e instanceof HTMLElement).map(identity);
  for (const widget of widgets.keys()) {
    if (element.contains(widget) && !staying.includes(identity(widget))) widget.remove();
  }
  Idiomorph.morph(element, [...fresh.childNodes], {
    morphStyle: "innerHTML",
    ignoreActiveValue: typing && document.activeElement instanceof HTMLInputElement,
    callbacks: {
      beforeNodeMorphed: (old) => !(old instanceof HTMLElement && widgets.has(old)),
      beforeAttributeUpdated: (name, old) =>
        !(name === "open" && typing) && name !== "aria-busy" && !(name === "style" && old.matches(":popover-open")),
    },
  });
  settleWidgets();
}
