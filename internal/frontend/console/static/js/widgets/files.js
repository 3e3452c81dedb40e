// Downloads, and takes the files that are chosen or dropped. The page has what they act on.
import { around, closePopovers } from "../dom.js";
import { report } from "../notices.js";
import { demand } from "../server.js";
import { upload } from "../uploads.js";

/** @typedef {import("../uploads.js").Item} Item */

/**
 * The browser fetches the file by itself, and so streams it to the disk.
 * @param {string} path gives a ticket
 * @returns {Promise<void>}
 */
async function download(path) {
  closePopovers();
  const href = await (await demand(path, { method: "POST" })).text();
  Object.assign(document.createElement("a"), { href, download: "" }).click();
}

/**
 * Lists what has been dropped, with all that is in its folders.
 * @param {FileSystemEntry} entry
 * @returns {Promise<Item[]>}
 */
async function itemsOf(entry) {
  const name = entry.fullPath.slice(1);
  if (entry.isFile) return [{ name, file: await new Promise((got, failed) => /** @type {FileSystemFileEntry} */ (entry).file(got, failed)) }];
  const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
  /** @type {Item[][]} */
  const inside = [];
  for (;;) {
    /** @type {FileSystemEntry[]} */
    const some = await new Promise((got, failed) => reader.readEntries(got, failed));
    if (some.length === 0) return inside.length ? inside.flat() : [{ name: `${name}/`, file: new Blob() }];
    for (const child of some) inside.push(await itemsOf(child));
  }
}

/** @returns {HTMLElement | null} the folder that is shown */
function folder() {
  return document.querySelector("[data-upload]");
}

/**
 * @param {DragEvent} event
 * @returns {Promise<void>}
 */
async function onDrop(event) {
  const target = folder()?.dataset.upload;
  folder()?.classList.remove("dropping");
  if (!event.dataTransfer?.types.includes("Files")) return;
  event.preventDefault(); // or the browser would leave for the file
  // The event gives them up only until the first wait.
  const dropped = [...event.dataTransfer.items].map((item) => ({ entry: item.webkitGetAsEntry(), file: item.getAsFile() }));
  if (!target) return;
  const items = await Promise.all(dropped.map(async ({ entry, file }) => (entry ? await itemsOf(entry) : file ? [{ name: file.name, file }] : [])));
  upload(target, items.flat());
}

/**
 * @param {HTMLElement} _
 * @param {AbortSignal} signal
 */
export function mount(_, signal) {
  document.addEventListener("click", (event) => {
    const ticket = around(event, "[data-download]")?.dataset.download;
    if (ticket) download(ticket).catch(report);
    if (around(event, "[data-choose]")) document.getElementById("chooser")?.click();
  }, { signal });
  document.addEventListener("change", ({ target: chooser }) => {
    const target = folder()?.dataset.upload;
    if (!(chooser instanceof HTMLInputElement && chooser.files && target)) return;
    upload(target, [...chooser.files].map((file) => ({ name: file.name, file })));
    chooser.value = ""; // so that the same file can be chosen again
  }, { signal });
  document.addEventListener("dragover", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    event.dataTransfer.dropEffect = folder() ? "copy" : "none";
    folder()?.classList.add("dropping");
  }, { signal });
  document.addEventListener("dragleave", (event) => {
    if (!event.relatedTarget) folder()?.classList.remove("dropping");
  }, { signal });
  document.addEventListener("drop", (event) => void onDrop(event).catch(report), { signal });
}
