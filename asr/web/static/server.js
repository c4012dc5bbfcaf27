// Requests to the page's own server.

import { Problem, reasonOf, say, wait } from "./dom.js";

/** @typedef {Record<string, string | number | Blob>} Fields */
/** @typedef {{signal?: AbortSignal, onSent?: (share: number) => void, onProgress?: (row: Progress) => void}} Watcher */

const SILENT_MILLISECONDS = 15_000; // a task reports four times a second, so its link is then gone
const POLL_MILLISECONDS = 1500;
const AWAY_STATUSES = [502, 503, 504]; // of a proxy, or of a server that is stopping

/** The same request may well work later. */
export class Unreachable extends Problem {}

export const address = (/** @type {string} */ path) => new URL(path, import.meta.url);

export async function sampleFile() {
  return new File([await send("sample.flac")], "sample.flac", { type: "audio/flac" });
}

/** @returns {Promise<Model[]>} */
export const listModels = async () => JSON.parse(await (await send("models")).text());

/** @param {string} route @param {Fields} fields @param {AbortSignal} [signal] @returns {Promise<Blob>} */
export const fetchFile = (route, fields, signal) => send(route, fields, { signal });

/**
 * The server answers with a line of JSON at a time: progress, and then a result or an error.
 * @param {string} route @param {Fields} fields @param {Watcher} watcher @returns {Promise<any>}
 */
export async function runTask(route, fields, watcher = {}) {
  /** @type {{result?: unknown, error?: string}} */
  let last = {};
  let read = 0;
  await send(route, fields, watcher, (text) => {
    for (const line of text
      .slice(read, (read = text.lastIndexOf("\n") + 1))
      .split("\n")
      .slice(0, -1)) {
      const row = (last = JSON.parse(line));
      if ("done" in row) watcher.onProgress?.(row);
    }
  });
  if (last.result) return last.result;
  throw last.error ? new Problem(last.error) : new Unreachable("The connection to the server was lost");
}

/** @param {AbortSignal} [signal] */
export async function serverIsBack(signal) {
  const isUp = () =>
    fetch(address("../health"), { signal: AbortSignal.timeout(POLL_MILLISECONDS * 3) }).then(
      ({ status }) => !AWAY_STATUSES.includes(status),
      () => false,
    );
  do await wait(POLL_MILLISECONDS);
  while (!signal?.aborted && !(await isUp()));
}

/** That the server is away is shown only until it is back. @param {HTMLElement} node @param {unknown} error */
export async function complain(node, error) {
  say(node, reasonOf(error), true);
  const shown = node.textContent;
  if (!(error instanceof Unreachable) || !error.message.includes("reached")) return;
  await serverIsBack();
  if (node.textContent === shown) say(node, "");
}

/**
 * Not with `fetch`, which cannot tell how far an upload is.
 * @param {string} route @param {Fields} [fields] @param {Watcher} watcher @param {(text: string) => void} [onText] so far
 * @returns {Promise<Blob>}
 */
async function send(route, fields, { signal, onSent } = {}, onText = undefined) {
  const [request, body] = [new XMLHttpRequest(), new FormData()];
  for (const [name, value] of Object.entries(fields ?? {}))
    body.append(name, value instanceof Blob ? value : String(value));
  let [timer, hasBegun] = [0, false];
  const abort = () => request.abort();
  request.open(fields ? "POST" : "GET", address(route));
  request.responseType = onText ? "text" : "blob";
  request.upload.onprogress = ({ loaded, total }) => onSent?.(loaded / total);
  request.onprogress = request.onload = () => {
    if (!onText || request.status !== 200) return;
    clearTimeout(timer);
    [timer, hasBegun] = [setTimeout(abort, SILENT_MILLISECONDS), true];
    onText(request.responseText);
  };
  signal?.throwIfAborted();
  signal?.addEventListener("abort", abort);
  await new Promise((resolve) => ((request.onloadend = resolve), request.send(fields && body)));
  signal?.removeEventListener("abort", abort);
  clearTimeout(timer);
  if (request.status === 200 || hasBegun) return request.response;
  if (request.status && !AWAY_STATUSES.includes(request.status)) {
    const answer = await new Response(request.response).json().catch(() => null);
    throw new Problem(answer?.error?.message ?? `The server answered ${request.status}`);
  }
  // A browser reports a file that it cannot read as a fault of the network.
  if (
    fields?.file instanceof Blob &&
    !(await fields.file
      .slice(0, 1)
      .arrayBuffer()
      .catch(() => null))
  )
    throw new Problem("The file cannot be read. It may have been moved or changed, so choose it again");
  throw new Unreachable("The server cannot be reached");
}
