// The browser's own storage: jobs and their audio in IndexedDB, and small choices in localStorage.

import { cached, lastWordsOf } from "./words.js";

/** @type {Promise<IDBDatabase>} */
const database = new Promise((resolve, reject) => {
  const request = indexedDB.open("lockstep", 1);
  request.onupgradeneeded = () => {
    request.result.createObjectStore("jobs", { keyPath: "id" });
    request.result.createObjectStore("audio"); // by [job, part]
  };
  request.onsuccess = () => resolve(request.result);
  request.onerror = () => reject(request.error);
});

/**
 * Resolves once the change is on disk. It locks only those stores, so that no edit waits for a large file.
 * @param {IDBTransactionMode} mode @param {string[]} names @param {(...stores: IDBObjectStore[]) => IDBRequest} work
 */
async function transact(mode, names, work) {
  const transaction = (await database).transaction(names, mode);
  const request = work(...names.map((name) => transaction.objectStore(name)));
  transaction.commit(); // at once, since the page may be closing
  await new Promise((resolve, reject) => Object.assign(transaction, { oncomplete: resolve, onabort: reject }));
  return request.result;
}

const partsOfJob = (/** @type {string} */ id) => IDBKeyRange.bound([id, 0], [id, Infinity]);

/** A stored paragraph is JSON. To copy each word of a long transcript at every save would hold up the typing. */
const packed = cached((/** @type {Paragraph} */ paragraph) => JSON.stringify(paragraph));

/** @param {any} stored @returns {Job} */
function unpacked(stored) {
  if (stored.version === 1) return migrated(stored);
  return { ...stored, paragraphs: stored.paragraphs.map((/** @type {string} */ each) => JSON.parse(each)) };
}

/** From version 1. @param {Job} job @returns {Job} */
function migrated(job) {
  const isWhole = job.state === "done" || (job.state !== "recording" && job.reached > 0 && job.reached >= job.duration);
  const words = job.paragraphs.flatMap(({ words }) => words);
  const models = words.length ? [job.settings.model] : [];
  return { ...job, version: 2, isWhole, models, lastWords: lastWordsOf(words, job.reached) };
}

/** @returns {Promise<Job[]>} */
export const loadJobs = async () => (await transact("readonly", ["jobs"], (jobs) => jobs.getAll())).map(unpacked);

/** @param {string} id @returns {Promise<Job | undefined>} */
export const loadJob = (id) =>
  transact("readonly", ["jobs"], (jobs) => jobs.get(id)).then((job) => job && unpacked(job));

/** @param {Job} job */
export const saveJob = (job) =>
  transact("readwrite", ["jobs"], (jobs) => jobs.put({ ...job, paragraphs: job.paragraphs.map(packed) }));

/** @param {string} id @returns {Promise<Blob[]>} */
export const loadAudio = (id) => transact("readonly", ["audio"], (audio) => audio.getAll(partsOfJob(id)));

/** @param {string} id @param {number} part @param {Blob} blob */
export const saveAudio = (id, part, blob) => transact("readwrite", ["audio"], (audio) => audio.put(blob, [id, part]));

/** @param {string} id */
export const deleteJob = (id) =>
  transact("readwrite", ["jobs", "audio"], (jobs, audio) => (audio.delete(partsOfJob(id)), jobs.delete(id)));

/** @typedef {"localStorage" | "sessionStorage"} Shelf the second is one browser tab's own */

/** @param {string} name @param {Shelf} shelf @returns {any} */
export function recall(name, shelf = "localStorage") {
  try {
    return JSON.parse(window[shelf].getItem(`lockstep.${name}`) ?? "null");
  } catch {
    return null;
  }
}

/** @param {string} name @param {unknown} value @param {Shelf} shelf */
export function remember(name, value, shelf = "localStorage") {
  try {
    window[shelf].setItem(`lockstep.${name}`, JSON.stringify(value));
  } catch {
    // a choice then lasts until the page is closed
  }
}
