// Fills a hidden field with the name of the browser's time zone.

/** @param {HTMLElement} field */
export function mount(field) {
  field.setAttribute("value", new Intl.DateTimeFormat().resolvedOptions().timeZone);
}
