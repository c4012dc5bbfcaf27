// What the panels share. Text from a user or a model enters the page only through textContent.

export const address = (path) => new URL(path, import.meta.url);
export const settings = () => ({ model: "", language: "", hotwords: "", ...window.lockstepSettings });

export function partsOf(root) {
  return Object.fromEntries([...root.querySelectorAll("[data-part]")].map((node) => [node.dataset.part, node]));
}

export function make(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function say(node, text, isProblem = false) {
  if (isProblem) text = text.replace(/([^.])$/, "$1.");
  if (node.textContent !== text) node.textContent = text; // a screen reader would read it out again
  node.classList.toggle("ls-problem", isProblem);
}

export function clock(seconds) {
  const [hours, minutes, rest] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const padded = (number) => String(number).padStart(2, "0");
  return `${hours ? `${hours}:${padded(minutes)}` : minutes}:${padded(rest)}`;
}

// The names of the work that exists only in this page. The browser asks before leaving it.
export const unsaved = new Set();
addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());

// `files` maps an extension to a text or a blob.
export function offerDownloads(node, stem, files) {
  for (const link of node.querySelectorAll("a")) URL.revokeObjectURL(link.href);
  const links = Object.entries(files).map(([extension, content]) => {
    const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
    const textContent = extension === "wav" ? "Recording" : extension.toUpperCase();
    return make("a", { className: "ls-button", href, download: `${stem}.${extension}`, textContent });
  });
  node.replaceChildren(...(links.length ? [make("span", { textContent: "Download" }), ...links] : []));
}

export async function sampleFile() {
  return new File([await (await reach("sample.flac")).blob()], "sample.flac", { type: "audio/flac" });
}

export function post(route, fields, signal) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.append(name, value);
  return reach(route, { method: "POST", body, signal });
}

async function reach(route, options) {
  const response = await fetch(address(route), options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached, or the file has moved");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw new Error(body?.error?.message ?? `The server answered ${response.status}`);
}

// The server answers with a line of JSON at a time: reports, and then a result or an error.
export async function runTask(route, fields, signal, onReport = () => {}) {
  const reader = (await post(route, fields, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  const read = () => reader.read().catch((error) => (signal?.aborted ? Promise.reject(error) : { done: true }));
  let held = "";
  for (let piece = await read(); !piece.done; piece = await read()) {
    held += piece.value;
    if (!piece.value.includes("\n")) continue;
    const lines = held.split("\n");
    held = lines.pop();
    for (const row of lines.map((line) => JSON.parse(line))) {
      if (row.error) throw new Error(row.error);
      if (row.result) return row.result;
      onReport(row);
    }
  }
  throw new Error("The connection to the server was lost");
}
