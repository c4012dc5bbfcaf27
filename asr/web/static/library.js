// Every job that this browser keeps, and the one that is open. Each change is stored as it is made.

import { Problem, newId } from "./dom.js";
import { deleteJob, loadAudio, loadJob, loadJobs, recall, remember, saveAudio, saveJob } from "./storage.js";
import { announce, awaitOwner, holdLock, onAnnounced } from "./tabs.js";
import { wav } from "./wav.js";

const SAVE_MILLISECONDS = 250; // between two saves of one job, since typing changes it many times a second
const NOT_STORED = "This browser cannot store your work, perhaps for lack of space. Download it before you leave";

export const library = {
  /** @type {Job[]} newest first */
  jobs: [],
  /** @type {Job | undefined} */
  open: undefined,
  problem: "",
};
/** @type {Set<() => void>} */
const listeners = new Set();
/** @type {Map<string, Blob[]>} */
const audio = new Map();
/** @type {Set<Job>[]} */
const [changed, saving, unstored] = [new Set(), new Set(), new Set()];
/** @type {WeakMap<Job, {undo: (readonly Paragraph[])[], redo: (readonly Paragraph[])[]}>} */
export const histories = new WeakMap();

export const isBusy = (/** @type {Job} */ { state }) => ["recording", "waiting", "working"].includes(state);

export const loaded = loadJobs().then(
  (stored) => {
    library.jobs.push(...stored.map(atRest).sort((a, b) => b.created - a.created));
    library.open ??= library.jobs.find(({ id }) => id === recall("open")) ?? library.jobs[0];
    notify();
  },
  () => failed(),
);

// Or a second tab would later store its old copy over the corrections.
onAnnounced(async (id) => {
  const [theirs, ours] = [await loadJob(id), library.jobs.find((job) => job.id === id)];
  if (ours && isBusy(ours)) return;
  if (ours) histories.delete(ours); // undoing here would take back their changes too
  if (ours && theirs) Object.assign(ours, atRest(theirs));
  else if (theirs) library.jobs.unshift(atRest(theirs));
  else if (ours) forget(ours);
  notify();
});

addEventListener("pagehide", () => changed.forEach((job) => saveJob(job)));
addEventListener("beforeunload", (event) => {
  changed.forEach((job) => saveJob(job));
  if (unstored.size || library.jobs.some(({ state }) => state === "recording")) event.preventDefault();
});

/** Calls it now, and after each change. @param {() => void} listener */
export function watch(listener) {
  listeners.add(listener);
  listener();
}

export const notify = () => listeners.forEach((listener) => listener());

/** @param {Pick<Job, "name" | "state" | "settings"> & Partial<Job>} fields */
export function addJob(fields) {
  const blank = { problem: "", rate: null, isLive: false, duration: 0, reached: 0, paragraphs: [], warnings: [] };
  /** @type {Job} */
  const job = { version: 1, id: newId(), created: Date.now(), ...blank, ...fields };
  library.jobs.unshift(job);
  audio.set(job.id, []);
  if (job.rate) navigator.storage?.persist?.(); // or a browser that is short of space may clear its only copy
  save(job);
  return job;
}

/** The whole of a file, or the next samples of a recording. @param {Job} job @param {Blob} blob */
export function addAudio(job, blob) {
  const part = (audio.get(job.id)?.push(blob) ?? 0) - 1;
  // A file on disk may be moved, so the stored copy serves from then on.
  if (part >= 0)
    saveAudio(job.id, part, blob).then(
      () => job.rate || audio.delete(job.id),
      () => failed(job),
    );
}

/** @param {Job} job */
export async function fileOf(job) {
  const parts = audio.get(job.id) ?? (await loadAudio(job.id).catch(() => []));
  if (!parts.length) throw new Problem(`${job.name}: its recording is no longer in this browser`);
  return new File(job.rate ? [wav(new Blob(parts), job.rate)] : parts, job.name, {
    type: job.rate ? "audio/wav" : parts[0].type,
  });
}

/** @param {Job} job @param {Partial<Job>} fields */
export function update(job, fields) {
  save(Object.assign(job, fields));
  notify();
}

/** @param {Job | undefined} job */
export function openJob(job) {
  library.open = job;
  remember("open", job?.id);
  notify();
}

/** @param {Job} job */
export function removeJob(job) {
  forget(job);
  deleteJob(job.id).then(
    () => announce(job.id),
    () => {},
  );
  notify();
}

/** @param {Job} job */
function forget(job) {
  library.jobs = library.jobs.filter((each) => each !== job);
  if (library.open === job) library.open = library.jobs[0];
  holdLock(job.id, false);
  audio.delete(job.id);
  changed.delete(job);
  if (unstored.delete(job) && !unstored.size) library.problem = "";
}

/** @param {Job} job */
async function save(job) {
  if (!library.jobs.includes(job)) return;
  holdLock(job.id, isBusy(job));
  changed.add(job);
  if (saving.has(job)) return;
  saving.add(job);
  while (changed.delete(job)) {
    await saveJob(job).then(
      () => announce(job.id),
      () => failed(job),
    );
    await new Promise((resolve) => setTimeout(resolve, SAVE_MILLISECONDS));
  }
  saving.delete(job);
}

/** @param {Job} [job] */
function failed(job) {
  if (job) unstored.add(job);
  library.problem = NOT_STORED;
  notify();
}

/** The work that a stored job was in the middle of is not going on in this page. @param {Job} job @returns {Job} */
function atRest(job) {
  if (isBusy(job)) awaitOwner(job.id, notify);
  // Leaving a page breaks its requests off, which is no fault to be shown later.
  const isCutOff = isBusy(job) || (job.state === "failed" && job.reached > 0);
  return isCutOff || job.state === "done" ? { ...job, state: isCutOff ? "stopped" : "done", problem: "" } : job;
}
