// Times the words that were typed in against the recording: once the typing pauses, and before any download.

import { Problem, clock } from "./dom.js";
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
const REACH_SECONDS = 60; // past the transcript's first or last word, where a whole sentence may have been missed
const SLOWEST_WORD_SECONDS = 1; // by which each typed word adds to that
const TOO_MANY_IN_A_SECOND = 12; // words, or characters of a script without spaces
const MIN_SECONDS = 0.06; // of a typed word, which its neighbours give up if they must

/** @type {WeakMap<Job, Promise<void>>} */
const running = new WeakMap();
/** @type {Set<string>} stretches whose text does not fit their audio; they are tried again when either changes */
const unfit = new Set();

export const hasRough = cached((/** @type {Paragraph} */ { words }) => words.some(({ isRough }) => isRough));
const spacedWords = cached((/** @type {Paragraph} */ { words }) => following(words));

export function keepTimed() {
  /** @type {readonly Paragraph[] | undefined} */
  let seen;
  let timer = 0;
  const later = (/** @type {number} */ milliseconds) => (clearTimeout(timer), (timer = setTimeout(tick, milliseconds)));
  function tick() {
    const job = library.open;
    if (!job || job.state === "recording" || isFromElsewhere(job)) return; // the tab that typed them times them
    if (isElsewhere(job)) later(IDLE_MILLISECONDS);
    else if (nextStretch(job))
      timeNext(job).then(
        () => later(IDLE_MILLISECONDS),
        () => later(RETRY_MILLISECONDS),
      );
  }
  watch(() => seen !== (seen = library.open?.paragraphs) && later(IDLE_MILLISECONDS));
}

/** A request that fails is tried once more. @param {Job} job @param {AbortSignal} signal */
export async function timeAll(job, signal) {
  while (nextStretch(job) && !signal.aborted) await timeNext(job).catch(() => timeNext(job));
  const left = job.paragraphs.find(hasRough)?.words.find(({ isRough }) => isRough);
  if (left && !signal.aborted) throw new Problem(`The recording has no room for those at ${clock(left.start)}`);
}

/** @param {Job} job */
function timeNext(job) {
  const work = running.get(job) ?? timeStretch(job).finally(() => running.delete(job));
  running.set(job, work);
  return work;
}

/** From a rough word to the last that follows it closely, with their neighbours and their audio. @param {Job} job */
function nextStretch({ id, paragraphs, duration }) {
  for (const channel of new Set(paragraphs.filter(hasRough).map((each) => each.channel))) {
    const side = paragraphs.filter((each) => each.channel === channel);
    const [all, spaced] = [side.flatMap(({ words }) => words), side.flatMap(spacedWords)];
    for (let first = 0, last = 0; first < all.length; first = ++last) {
      if (!all[first].isRough) continue;
      for (let index = first; index <= last + 2 * NEIGHBOURS; index++) if (all[index]?.isRough) last = index;
      const [from, to] = [Math.max(0, first - NEIGHBOURS), last + NEIGHBOURS + 1];
      const [words, text] = [all.slice(from, to), textOf(spaced.slice(from, to))];
      const reach = REACH_SECONDS + SLOWEST_WORD_SECONDS * (last - first);
      const start = all[from - 1]?.end ?? Math.max(0, words[0].start - reach);
      const end = all[to]?.start ?? Math.min(duration, words[words.length - 1].end + reach);
      const key = [id, start, end, text].join();
      const language = side.find((each) => each.words.includes(all[first]))?.language ?? "";
      if (!unfit.has(key)) return { words, text, language, start, end, key };
    }
  }
}

/** @param {Job} job */
async function timeStretch(job) {
  const stretch = nextStretch(job);
  if (!stretch) return;
  const { words, text, language, start, end, key } = stretch;
  const file = stretchOf(await decodedAudio(job), start, end);
  const spans = spansOf(words, await runTask("retime", { model: modelOf(job), language, text, file }), start);
  const timed = spans && fitted(words, spans, start, end);
  const isSqueezed = timed?.some(({ start }, at) => timed[at + TOO_MANY_IN_A_SECOND - 1]?.end - start < 1);
  if (!timed || isSqueezed) return void unfit.add(key);
  const present = new Set(job.paragraphs.flatMap(({ words }) => words));
  if (!words.every((word) => present.has(word))) return; // the typing has gone on
  update(job, { paragraphs: withWords(job.paragraphs, new Map(words.map((word, index) => [word, timed[index]]))) });
}

/** By letters, since the aligner may cut the text into other words. @param {Word[]} words @param {Word[]} found @param {number} offset */
function spansOf(words, found, offset) {
  const size = (/** @type {Word} */ { word }) => word.replace(/\s/g, "").length;
  const letters = found.flatMap((word) => {
    const at = (/** @type {number} */ place) => offset + word.start + ((word.end - word.start) * place) / size(word);
    return Array.from({ length: size(word) }, (_, place) => ({ start: at(place), end: at(place + 1) }));
  });
  if (letters.length !== words.reduce((sum, word) => sum + size(word), 0)) return; // it found only a part of them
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
