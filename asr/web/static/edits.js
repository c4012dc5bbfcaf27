// Changes to a job's paragraphs, and undoing them.

import { histories, update } from "./library.js";
import { reworded } from "./rewording.js";
import { extended, following, paragraphOf, placesOf, textOf } from "./words.js";

const MAX_STEPS = 500;
const BURST_MILLISECONDS = 1500; // typing without so long a pause is undone as one

/** @typedef {readonly Paragraph[]} Paragraphs */

/** Each key is compared with the words from before the typing, so a word that is erased and typed anew keeps its time. */
let typing = { id: "", text: "", at: 0, base: /** @type {readonly Word[]} */ ([]) };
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
  typing.at = 0;
  update(job, { paragraphs });
}

/** Returns the first paragraph that it changed. @param {Job} job @param {"undo" | "redo"} way */
export function travel(job, way) {
  const [history, before] = [historyOf(job), job.paragraphs];
  const paragraphs = history[way].pop();
  if (!paragraphs) return;
  history[way === "undo" ? "redo" : "undo"].push(before);
  typing.id = "";
  update(job, { paragraphs });
  const index = paragraphs.findIndex((each, place) => each !== before[place]);
  return index < 0 ? undefined : { paragraph: paragraphs[index], before: before[index] };
}

/** No decoded text is added to the paragraph that has the caret. @param {string} id */
export const hold = (id) => (heldId = id);

/** Decoded text is no step, so undoing never takes it away. @param {Job} job @param {Segment[]} segments */
export function grow(job, segments) {
  const reached = segments.at(-1)?.words.at(-1)?.end;
  if (reached === undefined) return;
  const [{ undo, redo }, mayJoin] = [historyOf(job), job.paragraphs.at(-1)?.id !== heldId];
  for (const steps of [undo, redo]) steps.forEach((step, index) => (steps[index] = extended(step, segments, mayJoin)));
  const paragraphs = extended(job.paragraphs, segments, mayJoin);
  update(job, { paragraphs, reached });
}

/** @param {Job} job @param {number} index @returns {[number, number]} */
export function roomOf({ paragraphs, duration }, index) {
  const { words, start } = paragraphs[index];
  return [
    words.length ? (paragraphs[index - 1]?.words.at(-1)?.end ?? 0) : start,
    paragraphs[index + 1]?.start ?? duration,
  ];
}

/** @param {Job} job @param {number} index @param {string} text */
export function withText(job, index, text, base = job.paragraphs[index].words) {
  const words = reworded(base, text, roomOf(job, index));
  return { ...job.paragraphs[index], start: words[0]?.start ?? job.paragraphs[index].start, words };
}

/** @param {Job} job @param {number} index @param {string} text */
export function type(job, index, text) {
  const { id, words } = job.paragraphs[index];
  const goesOn = typing.id === id && typing.text === textOf(words);
  const [base, isNewStep] = [
    goesOn ? typing.base : words,
    !goesOn || performance.now() - typing.at > BURST_MILLISECONDS,
  ];
  const paragraph = withText(job, index, text, base);
  change(job, job.paragraphs.with(index, paragraph), isNewStep);
  typing = { id, text: textOf(paragraph.words), at: performance.now(), base };
}

/** At the edge of a word that is nearest to that character. @param {Job} job @param {number} index @param {number} offset */
export function split(job, index, offset) {
  const paragraph = job.paragraphs[index];
  const cut = placesOf(paragraph).findIndex(({ from, to }) => offset < (from + to) / 2);
  if (cut <= 0) return;
  const halves = [
    { ...paragraph, words: paragraph.words.slice(0, cut) },
    paragraphOf(paragraph, paragraph.words.slice(cut)),
  ];
  change(job, job.paragraphs.toSpliced(index, 1, ...halves));
  return halves[1];
}

/** To the paragraph before. @param {Job} job @param {number} index */
export function join(job, index) {
  const [first, second] = job.paragraphs.slice(index - 1);
  const joined = paragraphOf(
    first.words.length ? first : second,
    [...first.words, ...following(second.words)],
    first.id,
  );
  change(job, job.paragraphs.toSpliced(index - 1, 2, joined));
}
