// Sets up xterm.js: size, colours, links and keys. No addon here lets a program reach the
// clipboard or the page's title.
import { FitAddon } from "../../third_party/xterm-fit/addon-fit.mjs";
import { WebLinksAddon } from "../../third_party/xterm-links/addon-web-links.mjs";
import { Unicode11Addon } from "../../third_party/xterm-unicode/addon-unicode11.mjs";
import { Terminal } from "../../third_party/xterm/xterm.mjs";
import { showDialog } from "../dialogs.js";
import { around, find } from "../dom.js";

const readerName = "roost.screen-reader";
const hues = ["Black", "Red", "Green", "Yellow", "Blue", "Magenta", "Cyan", "White"];
const colours = ["background", "foreground", "cursor", "cursorAccent", "selectionBackground", ...hues.flatMap((hue) => [hue.toLowerCase(), `bright${hue}`])];

/**
 * Reads the style sheet's colours as they are in the present theme.
 * @param {HTMLElement} element
 * @returns {Record<string, string>}
 */
function theme(element) {
  const probe = element.appendChild(document.createElement("span"));
  const entries = colours.map((name) => {
    probe.style.color = `var(--term-${name.replace(/[A-Z]/, "-$&").toLowerCase()})`;
    return /** @type {const} */ ([name, getComputedStyle(probe).color]);
  });
  probe.remove();
  return Object.fromEntries(entries);
}

/**
 * Shows where a link really leads, since its text may say otherwise.
 * @param {HTMLElement} element
 * @param {string} address
 */
function confirmLink(element, address) {
  const url = URL.parse(address);
  if (!url || !["http:", "https:"].includes(url.protocol)) return;
  url.username = url.password = ""; // they can pose as the host
  const sheet = document.importNode(find(element, "template", HTMLTemplateElement).content, true);
  find(sheet, ".callout", HTMLElement).textContent = find(sheet, "a", HTMLAnchorElement).href = url.href;
  showDialog(sheet);
}

/**
 * Keeps from the shell the keys that leave the terminal, copy and paste.
 * @param {HTMLElement} element
 * @param {Terminal} terminal
 * @param {KeyboardEvent} event
 * @returns {boolean} whether the key is the shell's
 */
function passOn(element, terminal, event) {
  if (event.type !== "keydown" || !event.ctrlKey || event.altKey || event.metaKey) return true;
  const key = event.key.toLowerCase();
  if (event.shiftKey && (key === "x" || event.code === "KeyX")) {
    event.preventDefault();
    find(element, "header button", HTMLElement).focus();
    return false;
  }
  if (key === "c" && terminal.hasSelection()) {
    if (event.shiftKey && isSecureContext) {
      event.preventDefault();
      void navigator.clipboard.writeText(terminal.getSelection());
    }
    setTimeout(() => terminal.clearSelection()); // after the copy, so that the next one interrupts
    return false;
  }
  return !(event.shiftKey && key === "v");
}

/**
 * @param {HTMLElement} button
 * @returns {boolean} whether it is pressed now
 */
function toggle(button) {
  button.ariaPressed = String(button.ariaPressed !== "true");
  return button.ariaPressed === "true";
}

/**
 * Lets a screen reader read the output. That is a choice, since it slows the drawing and no page can detect one.
 * @param {HTMLElement} element
 * @param {Terminal} terminal
 */
function startReaderMode(element, terminal) {
  const button = find(element, "[data-reader]", HTMLElement);
  if (localStorage.getItem(readerName)) terminal.options.screenReaderMode = toggle(button);
  button.addEventListener("click", () => {
    terminal.options.screenReaderMode = toggle(button);
    if (terminal.options.screenReaderMode) localStorage.setItem(readerName, "on");
    else localStorage.removeItem(readerName);
  });
}

/**
 * Makes the row of keys work that a phone's keyboard lacks.
 * @param {HTMLElement} element
 * @param {Terminal} terminal
 * @returns {(data: string) => string} applies the row's Ctrl to what is typed next
 */
function startKeys(element, terminal) {
  const [row, control] = [find(element, ".keys", HTMLElement), find(element, "[data-key=Control]", HTMLElement)];
  row.addEventListener("mousedown", (event) => event.preventDefault()); // or the keyboard would close
  row.addEventListener("click", (event) => {
    const key = around(event, "[data-key]")?.dataset.key ?? "";
    const arrow = { ArrowUp: "A", ArrowDown: "B", ArrowRight: "C", ArrowLeft: "D" }[key];
    if (key === "Control") toggle(control);
    else if (arrow && control.ariaPressed === "true" && !toggle(control)) terminal.input(`\x1b[1;5${arrow}`);
    else if (arrow) terminal.input((terminal.modes.applicationCursorKeysMode ? "\x1bO" : "\x1b[") + arrow);
    else if (key) terminal.input(key === "Tab" ? "\t" : "\x1b");
    terminal.focus();
  });
  return (data) => {
    if (control.ariaPressed !== "true" || data.length !== 1) return data;
    toggle(control);
    return /[ @-_a-z]/.test(data) ? String.fromCharCode(data.charCodeAt(0) & 0x1f) : data;
  };
}

/**
 * @param {HTMLElement} element
 * @param {AbortSignal} removed
 * @param {(data: string) => void} typed gets keys, pastes, and the terminal's answers to its program
 * @returns {Terminal}
 */
export function openScreen(element, removed, typed) {
  const screen = find(element, ".screen > div", HTMLElement);
  const style = getComputedStyle(screen);
  /** @type {(event: MouseEvent, address: string) => void} */
  const activate = (_, address) => confirmLink(element, address);
  const terminal = new Terminal({
    allowProposedApi: true, // for the widths of Unicode 11
    fontFamily: style.fontFamily, fontSize: parseFloat(style.fontSize), lineHeight: 1.15, cursorBlink: true,
    linkHandler: { activate }, minimumContrastRatio: 4.5, scrollback: 10000, theme: theme(element),
  });
  const fit = new FitAddon();
  for (const addon of [fit, new Unicode11Addon(), new WebLinksAddon(activate)]) terminal.loadAddon(addon);
  terminal.unicode.activeVersion = "11";
  terminal.open(screen);
  terminal.textarea.ariaLabel = "Terminal. Ctrl+Shift+X leaves it for its buttons, of which the last turns on screen reader mode.";
  startReaderMode(element, terminal);
  terminal.attachCustomKeyEventHandler((event) => passOn(element, terminal, event));
  const withControl = startKeys(element, terminal);
  terminal.onData((data) => typed(withControl(data)));
  // A window that is tiny for a moment must not wrap all the output, nor have a program redraw for it.
  const refit = () => {
    if (screen.clientWidth >= 120 && screen.clientHeight >= 40) fit.fit();
  };
  refit();

  const recolour = () => (terminal.options.theme = theme(element));
  const [size, switched] = [new ResizeObserver(refit), new MutationObserver(recolour)];
  size.observe(screen);
  switched.observe(document.documentElement, { attributeFilter: ["data-theme"] });
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", recolour, { signal: removed });
  const filling = find(element, "[data-fill]", HTMLElement);
  filling.addEventListener("click", () => {
    element.classList.toggle("filling", toggle(filling));
    terminal.focus();
  });
  removed.addEventListener("abort", () => {
    size.disconnect();
    switched.disconnect();
    terminal.dispose();
  });
  return terminal;
}
