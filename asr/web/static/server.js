// Requests to the page's own server.

import { Problem } from "./dom.js";

/** @typedef {Record<string, string | number | Blob>} Fields */

const SILENT_MILLISECONDS = 15_000; // a task reports four times a second, so its link is then gone

export const address = (/** @type {string} */ path) => new URL(path, import.meta.url);

export async function sampleFile() {
  return new File([await blobOf(reach("sample.flac"))], "sample.flac", { type: "audio/flac" });
}

/** @returns {Promise<Model[]>} */
export const listModels = async () => (await reach("models")).json();

/** @param {string} route @param {Fields} fields @param {AbortSignal} [signal] */
export const fetchFile = (route, fields, signal) => blobOf(post(route, fields, signal));

/**
 * The server answers with a line of JSON at a time: progress, and then a result or an error.
 * @param {string} route @param {Fields} fields @param {AbortSignal} [signal] @param {(row: Progress) => void} [onProgress]
 * @returns {Promise<any>}
 */
export async function runTask(route, fields, signal, onProgress) {
  const reader = (await post(route, fields, signal)).body?.pipeThrough(new TextDecoderStream()).getReader();
  const read = async () => {
    const timer = setTimeout(() => reader?.cancel(), SILENT_MILLISECONDS);
    return (
      await reader
        ?.read()
        .catch(() => null)
        .finally(() => clearTimeout(timer))
    )?.value;
  };
  let held = "";
  for (let piece = await read(); piece !== undefined && !signal?.aborted; piece = await read()) {
    held += piece;
    if (!piece.includes("\n")) continue;
    const lines = held.split("\n");
    held = lines.pop() ?? "";
    for (const row of lines.map((line) => JSON.parse(line))) {
      if (row.error) throw new Problem(row.error);
      if (row.result) return row.result;
      onProgress?.(row);
    }
  }
  return lost();
}

/** @param {string} route @param {Fields} fields @param {AbortSignal} [signal] */
function post(route, fields, signal) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.append(name, value instanceof Blob ? value : String(value));
  return reach(route, { method: "POST", body, signal });
}

/** @param {string} route @param {RequestInit} [options] */
async function reach(route, options) {
  const response = await fetch(address(route), options).catch(() => null);
  if (!response) throw new Problem("The server cannot be reached, or the file has moved");
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw new Problem(body?.error?.message ?? `The server answered ${response.status}`);
}

const blobOf = async (/** @type {Promise<Response>} */ response) => (await response).blob().catch(lost);

/** @returns {never} */
function lost() {
  throw new Problem("The connection to the server was lost");
}
