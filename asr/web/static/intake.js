// Takes the files that are chosen or dropped, and keeps the reasons for any that it refuses.

import { openTab } from "./dom.js";
import { notify } from "./library.js";
import { addFiles } from "./queue.js";

/** Of the latest files. */
export let refusals = "";

/** @param {File[]} files @param {number} megabytes @param {string[]} folders */
export function take(files, megabytes, folders = []) {
  const large = files.filter(({ size }) => size > megabytes * 2 ** 20);
  refusals = [
    ...large.map(({ name }) => `${name}: larger than the limit of ${megabytes} MB`),
    ...folders.map((name) => `${name} is a folder. Open it, and drop the files that are in it`),
  ].join(". ");
  addFiles(files.filter((file) => !large.includes(file)));
  notify();
}

/** Anywhere, since the browser would otherwise leave the page to show the file. @param {number} megabytes */
export function acceptDrops(megabytes) {
  addEventListener("dragover", (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault());
  addEventListener("drop", (event) => {
    const items = [...(event.dataTransfer?.items ?? [])].filter(({ kind }) => kind === "file");
    if (!items.length) return;
    event.preventDefault();
    const folders = items.filter((item) => item.webkitGetAsEntry()?.isDirectory);
    const files = items.flatMap((item) => (folders.includes(item) ? [] : (item.getAsFile() ?? [])));
    const names = folders.map((item) => item.webkitGetAsEntry()?.name ?? "");
    take(files, megabytes, names);
    openTab("Files");
  });
}
