// What the small controls do: menus, copying, the theme and the key for search.
import { around, find } from "./dom.js";
import { notify } from "./notices.js";

const themeName = "roost.theme";

/** @param {string | null} theme null follows the system */
function setTheme(theme) {
  if (theme) document.documentElement.dataset.theme = theme;
  else delete document.documentElement.dataset.theme;
}

/** A switch back to the system's theme follows the system again. */
function switchTheme() {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  if (localStorage.getItem(themeName) === other) localStorage.removeItem(themeName);
  else localStorage.setItem(themeName, other);
  setTheme(localStorage.getItem(themeName));
}

/**
 * @param {HTMLElement} code
 * @returns {Promise<void>}
 */
async function copy(code) {
  try {
    await navigator.clipboard.writeText(code.textContent);
    notify("Copied.");
  } catch {
    getSelection()?.selectAllChildren(code); // plain HTTP has no clipboard
    notify("Selected. Copy it with your keyboard.");
  }
}

/**
 * Puts a menu below its button, or above where there is no room.
 * @param {HTMLElement} menu
 */
function place(menu) {
  const button = find(document, `[popovertarget="${menu.id}"]`, HTMLElement).getBoundingClientRect();
  const { clientWidth, clientHeight } = document.documentElement;
  const [above, leftwards] = [button.top > clientHeight * 0.55, button.left > clientWidth / 2];
  const sides = [
    above ? "auto" : button.bottom + 4, leftwards ? clientWidth - button.right : "auto",
    above ? clientHeight - button.top + 4 : "auto", leftwards ? "auto" : button.left,
  ];
  menu.style.inset = sides.map((side) => (side === "auto" ? side : `${side}px`)).join(" ");
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const menu = document.querySelector(".menu:popover-open");
  if (menu && (event.key === "ArrowDown" || event.key === "ArrowUp")) {
    const items = [...menu.querySelectorAll("a, button")].filter((item) => item instanceof HTMLElement);
    const at = items.findIndex((item) => item === document.activeElement);
    items.at(event.key === "ArrowDown" ? (at + 1) % items.length : Math.max(at, 0) - 1)?.focus();
    event.preventDefault();
  }
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search instanceof HTMLInputElement && !around(event, "input, textarea, select, dialog")) {
    search.focus();
    search.select();
    event.preventDefault();
  }
}

export function startControls() {
  setTheme(localStorage.getItem(themeName));
  document.addEventListener("keydown", onKey);
  document.addEventListener("click", (event) => {
    const copyable = around(event, "[data-copy]")?.parentElement;
    if (copyable) void copy(find(copyable, "code", HTMLElement));
    if (around(event, "[data-theme-switch]")) switchTheme();
  });
  document.addEventListener("beforetoggle", ({ target }) => {
    if (target instanceof HTMLElement && target.matches(".menu:not(:popover-open)")) place(target);
  }, true);
  for (const type of ["scroll", "resize"]) {
    addEventListener(type, () => {
      const menu = document.querySelector(".menu:popover-open");
      if (menu instanceof HTMLElement) place(menu);
    }, true);
  }
}
