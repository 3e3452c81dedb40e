// Shows, and lets its form send, each fieldset with data-when only while that field has
// one of the values in data-is. A field that is itself left out has the empty value.

/** @param {HTMLFormElement} form */
function follow(form) {
  for (const fields of form.querySelectorAll("fieldset[data-when]")) {
    if (!(fields instanceof HTMLFieldSetElement)) continue;
    const name = fields.dataset.when ?? "";
    if (!form.elements.namedItem(name)) continue; // the visitor has no such choice
    const value = new FormData(form).get(name) ?? "";
    fields.hidden = fields.disabled = !(fields.dataset.is ?? "").split(",").some((wanted) => wanted === value);
  }
}

/**
 * @param {HTMLElement} element
 * @param {AbortSignal} removed
 */
export function mount(element, removed) {
  const form = element.closest("form");
  if (!form) return;
  form.addEventListener("change", () => follow(form), { signal: removed });
  follow(form);
}
