// Paragraphs of timed words: reading them, and building them as text arrives. Nothing here touches the page.

import { newId } from "./dom.js";

export const DOUBTFUL_BELOW = 0.5;
// Chinese, Japanese, Thai, Lao, Burmese and Khmer put no spaces between words.
export const UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3001-\u30ff\u3400-\u9fff\uff01-\uff9f";
export const CONTEXT_SECONDS = 8; // before a break, with which decoding goes on
const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufeff]/g;
const BEGINS_UNSPACED = new RegExp(`^[${UNSPACED}]`);

/**
 * For what is asked of every paragraph at every key press.
 * @template {object} Key @template Value @param {(key: Key) => Value} compute @returns {(key: Key) => Value}
 */
export function cached(compute) {
  const values = new WeakMap();
  return (key) => (values.has(key) ? values : values.set(key, compute(key))).get(key);
}

export const textOf = (/** @type {readonly Word[]} */ words) => words.map(({ word }) => word).join("");
export const lineOf = cached((/** @type {Paragraph} */ { words }) => textOf(words).replace(/[\r\n]/g, " "));
/** By most of its letters, as in the downloads: a sentence in Arabic may well begin with a Latin name. */
export const directionOf = cached((/** @type {Paragraph} */ paragraph) => {
  const letters = lineOf(paragraph).replace(/\P{L}/gu, "");
  return 2 * letters.replace(RIGHT_TO_LEFT, "").length < letters.length ? "rtl" : "ltr";
});
/** Whether a space belongs between the two. @param {string} before @param {string} after */
export const needsSpace = (before, after) => /\S$/.test(before) && /^\S/.test(after) && !BEGINS_UNSPACED.test(after);
export const endsSentence = (/** @type {Word} */ { word }) =>
  /[.!?…。！？।؟]["”’»)\]」』']*$/.test(word) && !/^\s*([A-Z]|[A-Z][bcdfghj-np-tv-xz]{1,2}|(\w\.)+\w)\.$/.test(word);
export const speakersOf = (/** @type {readonly Paragraph[]} */ all) => [
  ...new Set(all.flatMap((each) => each.speaker ?? [])),
];

/** Each word with its characters, less the space before it. @param {Paragraph} paragraph */
export function placesOf(paragraph) {
  let to = 0;
  return paragraph.words.map((word) => {
    to += word.word.length;
    return { paragraph, word, from: to - word.word.trimStart().length, to };
  });
}

/** @param {Paragraph} like @param {readonly Word[]} words @returns {Paragraph} */
export function paragraphOf(like, words, id = newId()) {
  const trimmed = words.map((each, index) => (index ? each : { ...each, word: each.word.trimStart() }));
  return { ...like, id, start: words[0]?.start ?? like.start, words: trimmed };
}

/** The words of a paragraph, as they would follow other text. @param {readonly Word[]} words */
export function following(words) {
  return words.map((each, index) => {
    const hasSpace = index ? /^\s/.test(each.word) : !BEGINS_UNSPACED.test(each.word);
    return { ...each, word: (hasSpace ? " " : "") + each.word.trimStart() };
  });
}

/** @param {readonly Paragraph[]} paragraphs @param {Segment[]} segments @param {boolean} mayJoin the last paragraph */
export function extended(paragraphs, segments, mayJoin) {
  const joined = mayJoin ? paragraphs.at(-1) : undefined;
  const further = joined ? [{ ...joined, words: [...joined.words] }] : [];
  for (const { language, channel = null, words } of segments) {
    const speaker = channel ? `Speaker ${channel}` : null;
    for (const sent of words) {
      const [{ begins_paragraph, ...word }, last] = [sent, further.at(-1)];
      // Live words have no language until their stream ends.
      if (last && (last.language ?? language) === language && !begins_paragraph) last.words.push(word);
      else further.push({ id: idOf(sent), start: word.start, speaker, language, channel, words: [word] });
    }
  }
  return [
    ...paragraphs.slice(0, joined ? -1 : undefined),
    ...further.map((each) => paragraphOf(each, each.words, each.id)),
  ];
}

/** Of the paragraph that begins with that word, the same in every step of the undo history. */
const idOf = cached((/** @type {Word} */ _) => newId());

/** Those that are decoded again after a break. @param {readonly Word[]} words @param {number} reached */
export const lastWordsOf = (words, reached) =>
  words
    .filter(({ end }) => end > reached - CONTEXT_SECONDS)
    .map(({ word, start, end, probability }) => ({ word, start, end, probability }));

/** As training data needs it. A word that was typed in has nothing to restore. @param {Job} job @returns {Job} */
export function verbatim(job) {
  const said = (/** @type {Word} */ word) =>
    word.verbatim === "" ? [] : { ...word, word: word.verbatim ?? word.word };
  return { ...job, paragraphs: job.paragraphs.map((each) => ({ ...each, words: each.words.flatMap(said) })) };
}

/** In the product's json format, with a paragraph for each segment. @param {Job} job */
export function asJson({ paragraphs, duration, warnings }) {
  const segments = paragraphs.flatMap(({ words: bare, speaker, language, channel }) => {
    const words = following(bare);
    const start = words.reduce((time, word) => Math.min(time, word.start), Infinity);
    const end = words.reduce((time, word) => Math.max(time, word.end), 0);
    return words.length ? { start, end, text: textOf(words), speaker, language, channel, words } : [];
  });
  return JSON.stringify({ language: languageOf(paragraphs), duration, segments, warnings });
}

/** The one most spoken. @param {readonly Paragraph[]} paragraphs */
export function languageOf(paragraphs) {
  /** @type {Map<string | null, number>} */
  const counts = new Map();
  for (const { language, words } of paragraphs) counts.set(language, (counts.get(language) ?? 0) + words.length);
  return [...counts].sort((a, b) => b[1] - a[1])[0]?.[0] ?? null;
}
