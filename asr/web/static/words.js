// Paragraphs of timed words: reading them, and building them as text arrives. Nothing here touches the page.

import { newId } from "./dom.js";

export const DOUBTFUL_BELOW = 0.5;
// Chinese, Japanese, Thai, Lao, Burmese and Khmer put no spaces between words.
export const UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3001-\u30ff\u3400-\u9fff\uff01-\uff9f";
const BEGINS_UNSPACED = new RegExp(`^[${UNSPACED}]`);

/** @type {WeakMap<Word, string>} */
const ids = new WeakMap();

export const textOf = (/** @type {readonly Word[]} */ words) => words.map(({ word }) => word).join("");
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
  for (const { language, words } of segments) {
    for (const sent of words) {
      const [{ begins_paragraph, ...word }, last] = [sent, further.at(-1)];
      if (last && last.language === language && !begins_paragraph) last.words.push(word);
      else further.push({ id: idOf(sent), start: word.start, speaker: null, language, words: [word] });
    }
  }
  return [
    ...paragraphs.slice(0, joined ? -1 : undefined),
    ...further.map((each) => paragraphOf(each, each.words, each.id)),
  ];
}

/** The same in every step of the undo history. @param {Word} first */
function idOf(first) {
  return ids.get(first) ?? ids.set(first, newId()).get(first) ?? "";
}

/** Cut wherever the speaker changes. @param {readonly Paragraph[]} paragraphs @param {{start: number, speaker: string}[]} turns */
export function bySpeaker(paragraphs, turns) {
  let turn = 0;
  return paragraphs.flatMap((paragraph) => {
    /** @type {{speaker: string | null, words: Word[]}[]} */
    const parts = [];
    for (const word of paragraph.words) {
      while (turns[turn + 1]?.start <= word.start) turn++;
      const speaker = turns[turn]?.speaker ?? null;
      if (parts.at(-1)?.speaker !== speaker) parts.push({ speaker, words: [] });
      parts.at(-1)?.words.push(word);
    }
    return parts.map(({ speaker, words }, index) =>
      paragraphOf({ ...paragraph, speaker }, words, index ? newId() : paragraph.id),
    );
  });
}

/** As training data needs it. A word that was typed in has nothing to restore. @param {Job} job @returns {Job} */
export function verbatim(job) {
  const said = (/** @type {Word} */ word) =>
    word.verbatim === "" ? [] : { ...word, word: word.verbatim ?? word.word };
  return { ...job, paragraphs: job.paragraphs.map((each) => ({ ...each, words: each.words.flatMap(said) })) };
}

/** In the product's json format, with a paragraph for each segment. @param {Job} job */
export function asJson({ paragraphs, duration }) {
  const segments = paragraphs.flatMap(({ words: bare, speaker, language }) => {
    const words = following(bare);
    const [start, end] = [words[0]?.start, Math.max(...words.map((word) => word.end))];
    return words.length ? { start, end, text: textOf(words), speaker, language, words } : [];
  });
  return JSON.stringify({ language: languageOf(paragraphs), duration, segments });
}

/** The one most spoken. @param {readonly Paragraph[]} paragraphs */
export function languageOf(paragraphs) {
  /** @type {Map<string | null, number>} */
  const counts = new Map();
  for (const { language, words } of paragraphs) counts.set(language, (counts.get(language) ?? 0) + words.length);
  return [...counts].sort((a, b) => b[1] - a[1])[0]?.[0] ?? null;
}
