// Changes to a job's paragraphs, and undoing them.

import { histories, update } from "./library.js";
import { retyped } from "./rewording.js";
import { extended, lastWordsOf, lineOf } from "./words.js";

const MAX_STEPS = 500;
const BURST_MILLISECONDS = 1500; // typing without so long a pause is undone as one
const MAX_ERASED = 3000; // characters; to compare more with each key would be felt

/** @typedef {readonly Paragraph[]} Paragraphs */

/** Each key is compared with the words from before the typing, so what is erased and written anew keeps its time. */
let typing = { at: -Infinity, base: /** @type {Paragraphs} */ ([]), made: /** @type {Paragraphs} */ ([]) };
let heldId = "";

/** @param {Job} job */
export function historyOf(job) {
  const history = histories.get(job) ?? { undo: [], redo: [] };
  histories.set(job, history);
  return history;
}

/** @param {Job} job @param {Paragraphs} paragraphs */
export function change(job, paragraphs, isNewStep = true) {
  const history = historyOf(job);
  if (isNewStep) history.undo = [...history.undo.slice(-MAX_STEPS), job.paragraphs];
  history.redo = [];
  typing.at = -Infinity;
  update(job, { paragraphs });
}

/** @param {Job} job @param {"undo" | "redo"} way */
export function travel(job, way) {
  const [history, before] = [historyOf(job), job.paragraphs];
  const paragraphs = history[way].pop();
  if (!paragraphs) return;
  history[way === "undo" ? "redo" : "undo"].push(before);
  typing.at = -Infinity;
  update(job, { paragraphs });
}

/** No decoded text is added to the paragraph that has the caret. @param {string} id */
export const hold = (id) => (heldId = id);

/** Decoded text is no step, so undoing never takes it away. @param {Job} job @param {Segment[]} segments */
export function grow(job, segments) {
  const words = segments.flatMap((segment) => segment.words);
  const reached = words.at(-1)?.end;
  if (reached === undefined) return;
  const [{ undo, redo }, mayJoin] = [historyOf(job), job.paragraphs.at(-1)?.id !== heldId];
  for (const steps of [undo, redo]) steps.forEach((step, index) => (steps[index] = extended(step, segments, mayJoin)));
  update(job, {
    paragraphs: extended(job.paragraphs, segments, mayJoin),
    reached,
    lastWords: lastWordsOf([...job.lastWords, ...words], reached),
    models: [...new Set([...job.models, job.settings.model])],
  });
}

/** It is transcribed to its end. @param {Job} job @param {string | null} language @param {Partial<Job>} fields */
export function complete(job, language, fields) {
  const paragraphs = job.paragraphs.map((each) => (each.language ? each : { ...each, language }));
  update(job, { ...fields, paragraphs, isWhole: true, lastWords: [] });
}

/** When the speech before those paragraphs ends, and the next begins. @param {Job} job @param {number} index @returns {[number, number]} */
export function roomOf({ paragraphs, duration }, index, count = 1) {
  const channel = paragraphs[index]?.channel;
  const isNeighbour = (/** @type {Paragraph} */ each) => each.words.length && each.channel === channel;
  return [
    paragraphs.slice(0, index).findLast(isNeighbour)?.words.at(-1)?.end ?? 0,
    paragraphs.slice(index + count).find(isNeighbour)?.start ?? duration,
  ];
}

/** So many paragraphs become those lines. @param {Job} job @param {number} index @param {number} count @param {string[]} lines */
export function type(job, index, count, lines) {
  const old = job.paragraphs.slice(index, index + count);
  const goesOn = typing.made.length === count && typing.made.every((each, place) => each === old[place]);
  const erased = typing.base.reduce((sum, each) => sum + lineOf(each).length, 0) - 2 * lines.join("").length;
  const base = goesOn && erased < MAX_ERASED ? typing.base : old;
  const made = retyped(base, lines, roomOf(job, index, count));
  const isNewStep = !goesOn || performance.now() - typing.at > BURST_MILLISECONDS;
  change(job, job.paragraphs.toSpliced(index, count, ...made), isNewStep);
  typing = { at: performance.now(), base, made };
}

/** @param {readonly Paragraph[]} paragraphs @param {Map<Word, Word>} changes */
export function withWords(paragraphs, changes) {
  return paragraphs.map((each) => {
    if (!each.words.some((word) => changes.has(word))) return each;
    const words = each.words.map((word) => changes.get(word) ?? word);
    return { ...each, start: words[0].start, words };
  });
}
