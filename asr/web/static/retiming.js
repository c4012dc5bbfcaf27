// Times the words that were typed in against the recording: once the typing pauses, and before any download.

import { Problem } from "./dom.js";
import { withWords } from "./edits.js";
import { isFromElsewhere, library, update, watch } from "./library.js";
import { decodedAudio } from "./player.js";
import { runTask } from "./server.js";
import { modelOf } from "./settings.js";
import { isElsewhere } from "./tabs.js";
import { stretchOf } from "./wav.js";
import { cached, following, textOf } from "./words.js";

const IDLE_MILLISECONDS = 1200;
const RETRY_MILLISECONDS = 10_000;
const NEIGHBOURS = 4; // words on each side, by which the aligner finds its place
const MAX_REACH_SECONDS = 60; // past the transcript's first or last word, where a whole sentence may have been missed
const MIN_SECONDS = 0.06; // of a typed word, which its neighbours give up if they must

/** @type {WeakMap<Job, Promise<void>>} */
const running = new WeakMap();

export const hasRough = cached((/** @type {Paragraph} */ { words }) => words.some(({ isRough }) => isRough));

export function keepTimed() {
  /** @type {readonly Paragraph[] | undefined} */
  let seen;
  let timer = 0;
  const later = (/** @type {number} */ milliseconds) => (clearTimeout(timer), (timer = setTimeout(tick, milliseconds)));
  function tick() {
    const job = library.open;
    if (!job || job.state === "recording" || isFromElsewhere(job)) return; // the tab that typed them times them
    if (isElsewhere(job)) later(IDLE_MILLISECONDS);
    else if (job.paragraphs.some(hasRough)) timeNext(job).catch(() => later(RETRY_MILLISECONDS));
  }
  watch(() => seen !== (seen = library.open?.paragraphs) && later(IDLE_MILLISECONDS));
}

/** A request that fails is tried once more. @param {Job} job @param {AbortSignal} signal */
export async function timeAll(job, signal) {
  while (job.paragraphs.some(hasRough) && !signal.aborted) await timeNext(job).catch(() => timeNext(job));
}

/** @param {Job} job */
function timeNext(job) {
  const work = running.get(job) ?? timeFirstStretch(job).finally(() => running.delete(job));
  running.set(job, work);
  return work;
}

/** From the first rough word, to the last that follows it closely. @param {Job} job */
async function timeFirstStretch(job) {
  const paragraph = job.paragraphs.find(hasRough);
  if (!paragraph) return;
  const side = job.paragraphs.filter(({ channel }) => channel === paragraph.channel);
  const [words, spaced] = [side.flatMap(({ words }) => words), side.flatMap(({ words }) => following(words))];
  const first = words.findIndex(({ isRough }) => isRough);
  let last = first;
  for (let index = first; index <= last + 2 * NEIGHBOURS; index++) if (words[index]?.isRough) last = index;
  const [from, to] = [Math.max(0, first - NEIGHBOURS), last + NEIGHBOURS + 1];
  const stretch = words.slice(from, to);
  const start = words[from - 1]?.end ?? Math.max(0, words[0].start - MAX_REACH_SECONDS);
  const end = words[to]?.start ?? Math.min(job.duration, stretch[stretch.length - 1].end + MAX_REACH_SECONDS);
  const fields = { model: modelOf(job), language: paragraph.language ?? "", text: textOf(spaced.slice(from, to)) };
  const found = await runTask("retime", { ...fields, file: stretchOf(await decodedAudio(job), start, end) });
  const timed = fitted(stretch, spansOf(stretch, found, start), start, end);
  const present = new Set(job.paragraphs.flatMap(({ words }) => words));
  if (!stretch.every((word) => present.has(word))) return; // the typing has gone on
  update(job, { paragraphs: withWords(job.paragraphs, new Map(stretch.map((word, index) => [word, timed[index]]))) });
}

/** By letters, since the aligner may cut the text into other words. @param {Word[]} words @param {Word[]} found @param {number} offset */
function spansOf(words, found, offset) {
  const size = (/** @type {Word} */ { word }) => word.replace(/\s/g, "").length;
  const letters = found.flatMap((word) => {
    const at = (/** @type {number} */ place) => offset + word.start + ((word.end - word.start) * place) / size(word);
    return Array.from({ length: size(word) }, (_, place) => ({ start: at(place), end: at(place + 1) }));
  });
  if (letters.length !== words.reduce((sum, word) => sum + size(word), 0))
    throw new Problem("The model cannot read that text");
  let next = 0;
  return words.map((word) => ({ start: letters[next].start, end: letters[(next += size(word)) - 1].end }));
}

/**
 * Typed words take the times that were found. The others keep their own, less what a typed word takes of them.
 * @param {Word[]} words @param {{start: number, end: number}[]} spans @param {number} earliest @param {number} latest
 */
export function fitted(words, spans, earliest, latest) {
  // One that lies wholly elsewhere than it was found is out of order with the typed ones.
  const isMoved = words.map((word, at) => word.isRough || word.end <= spans[at].start || spans[at].end <= word.start);
  const timed = words.map((word, at) => ({
    ...word,
    ...(isMoved[at] && spans[at]),
    ...(word.isRough && { isRough: false }),
  }));
  const least = words.map(({ isRough, start, end }) => (isRough ? MIN_SECONDS : Math.min(MIN_SECONDS, end - start)));
  let bound = earliest;
  timed.forEach((word, at) => {
    if (isMoved[at + 1] && !isMoved[at]) word.end = Math.min(word.end, timed[at + 1].start);
    word.start = Math.max(word.start, bound);
    bound = word.end = Math.max(word.end, word.start + least[at]);
  });
  bound = Math.max(earliest, latest);
  for (const [at, word] of [...timed.entries()].reverse()) {
    word.end = Math.min(word.end, bound);
    bound = word.start = Math.max(earliest, Math.min(word.start, word.end - least[at]));
  }
  const rounded = (/** @type {number} */ time) => Math.round(1000 * time) / 1000;
  return timed.map((word) => ({ ...word, start: rounded(word.start), end: rounded(word.end) }));
}
