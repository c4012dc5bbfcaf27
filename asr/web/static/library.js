// Every job that this browser keeps, and the one that is open. Each change is stored as it is made.

import { Problem, newId, wait } from "./dom.js";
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
let audioWrites = 0; // that are under way; a large file takes seconds
/** @type {Set<Job>[]} */
const [changed, saving, unstored, unstoredAudio] = [new Set(), new Set(), new Set(), new Set()];
/** @type {WeakSet<readonly Paragraph[]>} */
const announced = new WeakSet();
/** @type {Map<Job, Job["state"]>} those whose page was closed in that state, for the queue to take up */
export const orphans = new Map();
/** @type {WeakMap<Job, {undo: (readonly Paragraph[])[], redo: (readonly Paragraph[])[]}>} */
export const histories = new WeakMap();

export const isBusy = (/** @type {Job} */ { state }) => ["recording", "waiting", "working"].includes(state);

/** Whether another tab was the last to change its text. */
export const isFromElsewhere = (/** @type {Job} */ { paragraphs }) => announced.has(paragraphs);

export const loaded = loadJobs().then(
  (stored) => {
    stored.sort((a, b) => a.created - b.created);
    library.jobs.push(...stored.map(atRest).reverse());
    for (const job of stored.filter(isBusy)) takeOverWhenFree(job.id);
    library.open ??= library.jobs.find(({ id }) => id === recall("open")) ?? library.jobs[0];
    notify();
  },
  () => ((library.problem = NOT_STORED), notify()),
);

// Or a second tab would later store its old copy over the corrections.
onAnnounced(async (id) => {
  const [theirs, ours] = [await loadJob(id), library.jobs.find((job) => job.id === id)];
  if (ours && isBusy(ours)) return;
  if (ours) histories.delete(ours); // undoing here would take back their changes too
  if (theirs) announced.add(theirs.paragraphs);
  if (theirs && isBusy(theirs)) takeOverWhenFree(id);
  if (ours && theirs) Object.assign(ours, atRest(theirs));
  else if (theirs) library.jobs.unshift(atRest(theirs));
  else if (ours) forget(ours);
  notify();
});

addEventListener("pagehide", () => changed.forEach((job) => saveJob(job)));
addEventListener("beforeunload", (event) => {
  changed.forEach((job) => saveJob(job));
  const isRecording = library.jobs.some(({ state }) => state === "recording");
  if (unstored.size || unstoredAudio.size || audioWrites || isRecording) event.preventDefault();
});

/** Calls it now, and after each change. @param {() => void} listener */
export function watch(listener) {
  listeners.add(listener);
  listener();
}

export const notify = () => listeners.forEach((listener) => listener());

/** @param {Pick<Job, "name" | "state" | "settings"> & Partial<Job>} fields */
export function addJob(fields) {
  const blank = { problem: "", rate: null, isLive: false, isWhole: false, duration: 0, reached: 0 };
  const lists = { paragraphs: [], warnings: [], models: [], lastWords: [] };
  const created = Math.max(Date.now(), (library.jobs[0]?.created ?? 0) + 1); // the queue's order after a reload
  /** @type {Job} */
  const job = { version: 2, id: newId(), created, ...blank, ...lists, ...fields };
  library.jobs.unshift(job);
  audio.set(job.id, []);
  if (job.rate) navigator.storage?.persist?.(); // or a browser that is short of space may clear its only copy
  save(job);
  return job;
}

/** The whole of a file, or the next samples of a recording. @param {Job} job @param {Blob} blob */
export function addAudio(job, blob) {
  const part = (audio.get(job.id)?.push(blob) ?? 0) - 1;
  if (part < 0) return;
  audioWrites++;
  saveAudio(job.id, part, blob)
    .then(() => job.rate || audio.delete(job.id)) // a file on disk may be moved, so the stored copy serves from then on
    .catch(() => noteStored(unstoredAudio, job, false))
    .finally(() => audioWrites--);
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
  deleteJob(job.id)
    .then(() => announce(job.id))
    .catch(() => {})
    .then(() => holdLock(job.id, false));
  notify();
}

/** @param {Job} job */
function forget(job) {
  library.jobs = library.jobs.filter((each) => each !== job);
  if (library.open === job) library.open = library.jobs[0];
  audio.delete(job.id);
  changed.delete(job);
  for (const jobs of [unstored, unstoredAudio]) noteStored(jobs, job, true);
}

/** @param {Job} job */
async function save(job) {
  if (!library.jobs.includes(job)) return;
  if (isBusy(job)) holdLock(job.id, true);
  changed.add(job);
  if (saving.has(job)) return;
  saving.add(job);
  while (changed.delete(job)) {
    const isStored = await saveJob(job).then(
      () => (announce(job.id), true),
      () => false,
    );
    noteStored(unstored, job, isStored);
    // Only now, or the next tab would find it busy, and take it up.
    if (!isBusy(job) && !changed.has(job)) holdLock(job.id, false);
    await wait(SAVE_MILLISECONDS);
  }
  saving.delete(job);
}

/** @param {Set<Job>} failures @param {Job} job @param {boolean} isStored */
function noteStored(failures, job, isStored) {
  if (isStored !== failures.has(job)) return;
  failures[isStored ? "delete" : "add"](job);
  library.problem = unstored.size || unstoredAudio.size ? NOT_STORED : "";
  notify();
}

/** @param {string} id of a job that was stored as busy */
function takeOverWhenFree(id) {
  awaitOwner(id, async () => {
    const [stored, job] = [await loadJob(id).catch(() => {}), library.jobs.find((each) => each.id === id)];
    if (job && stored && isBusy(stored) && !isBusy(job)) orphans.set(Object.assign(job, atRest(stored)), stored.state);
    else if (!job || !isBusy(job)) holdLock(id, false);
    notify();
  });
}

/** The work that a stored job was in the middle of is not going on in this page. @param {Job} job @returns {Job} */
function atRest(job) {
  if (!isBusy(job) && job.state !== "done") return job;
  return { ...job, state: job.isWhole ? "done" : "stopped", problem: "" };
}
