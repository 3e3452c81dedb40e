// Small helpers for the document.

/**
 * Returns an element that must be there.
 * @template {Element} T
 * @param {ParentNode} within
 * @param {string} selector
 * @param {new () => T} kind
 * @returns {T}
 */
export function find(within, selector, kind) {
  const element = within.querySelector(selector);
  if (!(element instanceof kind)) throw new Error(`the page has no ${selector}`);
  return element;
}

/**
 * Returns the nearest element around an event's target that matches.
 * @param {Event} event
 * @param {string} selector
 * @returns {HTMLElement | undefined}
 */
export function around(event, selector) {
  const element = event.target instanceof Element ? event.target.closest(selector) : null;
  return element instanceof HTMLElement ? element : undefined;
}

/**
 * Parses HTML that the server has drawn. Nothing else may be passed.
 * @param {string} html
 * @returns {DocumentFragment}
 */
export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return document.adoptNode(template.content);
}

/**
 * Returns the mark of the machine that a control stands beside, or "".
 * @param {Element} control
 * @returns {string}
 */
export function machineAt(control) {
  const marked = control.closest("[data-machine-mark]") ?? document.querySelector("#heading [data-machine-mark]");
  return marked?.getAttribute("data-machine-mark") ?? "";
}

/** Closes the open menus, and the navigation on a phone. */
export function closePopovers() {
  for (const open of document.querySelectorAll(":popover-open")) {
    if (open instanceof HTMLElement) open.hidePopover();
  }
}
