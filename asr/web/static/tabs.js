// Keeps two tabs of one browser from undoing each other's work. The tab that works on a job holds its lock.

import { wait } from "./dom.js";

const ANSWER_MILLISECONDS = 2000;

const channel = new BroadcastChannel("lockstep");
const owners = new BroadcastChannel("lockstep-owners"); // a page without HTTPS has no locks, so it asks the other tabs
/** @type {Set<string>} */
const answered = new Set();
/** @type {Map<string, () => void>} */
const releases = new Map();
/** @type {Set<string>} */
const elsewhere = new Set();

owners.onmessage = (/** @type {{data: {id: string, isAnswer?: boolean}}} */ { data: { id, isAnswer } }) =>
  isAnswer ? answered.add(id) : releases.has(id) && owners.postMessage({ id, isAnswer: true });

export const announce = (/** @type {string} */ id) => channel.postMessage(id);
export const isElsewhere = (/** @type {Job} */ { id }) => elsewhere.has(id);

/** @param {(id: string) => void} listener for each job that another tab has stored or deleted */
export function onAnnounced(listener) {
  channel.addEventListener("message", ({ data }) => listener(data));
}

/** @param {string} id @param {boolean} isHeld */
export function holdLock(id, isHeld) {
  if (isHeld && !releases.has(id)) {
    const released = new Promise((resolve) => releases.set(id, () => resolve(null)));
    navigator.locks?.request(id, () => released);
  } else if (!isHeld) {
    releases.get(id)?.();
    releases.delete(id);
  }
}

/**
 * When the tab that was working on it has finished, or is gone, this one gets its lock.
 * @param {string} id @param {() => void} onFree
 */
export function awaitOwner(id, onFree) {
  if (elsewhere.has(id)) return;
  elsewhere.add(id);
  const take = () => new Promise((resolve) => (releases.set(id, () => resolve(null)), elsewhere.delete(id), onFree()));
  if (navigator.locks) navigator.locks.request(id, take);
  else untilUnanswered(id).then(take);
}

/** @param {string} id */
async function untilUnanswered(id) {
  do (owners.postMessage({ id }), await wait(ANSWER_MILLISECONDS));
  while (answered.delete(id));
}
