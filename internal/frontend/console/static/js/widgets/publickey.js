// Takes a private key out of the field as soon as it is pasted, so that it is not sent.
import { find } from "../dom.js";

/**
 * @param {HTMLElement} element
 * @param {AbortSignal} removed
 */
export function mount(element, removed) {
  const field = find(element, "textarea", HTMLTextAreaElement);
  const alert = find(field.form ?? element, "[role=alert]", HTMLElement);
  function check() {
    if (!/PRIVATE KEY|PuTTY-User-Key-File/.test(field.value)) return;
    field.value = "";
    alert.textContent = "That was a private key, which must stay with you. It was not sent. Paste the public one, from the file that ends in .pub.";
  }
  field.addEventListener("input", check, { signal: removed });
  check();
}
