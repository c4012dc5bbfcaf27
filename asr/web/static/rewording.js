// Gives corrected text its times. A word that was not touched keeps its own.

import { newId } from "./dom.js";
import { diffArrays } from "./vendor/editor.js";
import { UNSPACED, endsSentence } from "./words.js";

const UNIT = new RegExp(`\\s*(?:[${UNSPACED}][\\p{M}\\p{Po}\\p{Pe}]*|[^\\s${UNSPACED}]+)`, "gu");
const EDGE = new RegExp(`^.\\s|[${UNSPACED}]`, "su"); // in two characters, between which a word may end
const ADDED_SECONDS = 0.3; // for a word that the model missed, until it is timed against the recording
const MAX_DIFF_MILLISECONDS = 2000; // then the two texts have little in common, and all of the new one is timed

const folded = (/** @type {string} */ text) => text.toLowerCase().replace(/[\p{P}\s]/gu, "");
const timeOf = (/** @type {Word} */ { start, end }) => `${start} ${end}`;
const numberIn = (/** @type {string} */ text) => text.match(/\d(.*\d)?/)?.[0];

/**
 * The paragraphs that those lines make, in the place of the `old` ones.
 * @param {readonly Paragraph[]} old @param {string[]} lines @param {[number, number]} room
 * @returns {Paragraph[]}
 */
export function retyped(old, lines, room) {
  const joined = old.flatMap(({ words }, index) =>
    words.map((each, place) => (index && !place ? { ...each, word: `\n${each.word}` } : each)),
  );
  const groups = lines.map(() => /** @type {Word[]} */ ([]));
  let [line, start] = [0, room[0]];
  for (const word of reworded(joined, lines.map((each) => each.trimEnd()).join("\n"), room)) {
    const parts = word.word.split("\n");
    line += parts.length - 1;
    groups[line].push(parts.length > 1 ? { ...word, word: parts[parts.length - 1] } : word);
  }
  const owners = new Map(old.flatMap((paragraph) => paragraph.words.map((word) => [timeOf(word), paragraph])));
  return groups.map((words, index) => {
    start = words[0]?.start ?? groups[index - 1]?.at(-1)?.end ?? start;
    // The speaker and the language come with the first word that was kept, or else are those of that time.
    const kept = words.find((word) => !word.isRough && owners.has(timeOf(word)));
    const then = words.length || index ? old.findLast((each) => each.start <= start) : undefined;
    const like = (kept && owners.get(timeOf(kept))) ?? then ?? old[0];
    return {
      speaker: null,
      language: null,
      .../** @type {Partial<Paragraph>} */ (like),
      id: (!index && old[0]?.id) || newId(),
      start,
      words,
    };
  });
}

/**
 * @param {readonly Word[]} old @param {string} text
 * @param {[number, number]} room when the paragraph before ends, and when the next begins
 * @returns {Word[]}
 */
export function reworded(old, text, room) {
  text = text.trimEnd();
  const isEdge = (/** @type {number} */ at) => at === 0 || at === text.length || EDGE.test(text.slice(at - 1, at + 1));
  let [first, last, from, to] = [0, old.length, 0, text.length];
  while (first < last && text.startsWith(old[first].word, from) && isEdge(from + old[first].word.length)) {
    from += old[first++].word.length;
  }
  for (let word; first < last && (word = old[last - 1].word) && to - word.length >= from; last--, to -= word.length) {
    if (!text.endsWith(word, to) || !isEdge(to - word.length) || /\s/.test(text[to - word.length - 1] ?? "")) break;
  }
  const [was, typed] = [old.slice(first, last).flatMap(unitsOf), text.slice(from, to).match(UNIT) ?? []];
  const words = old.slice(0, first);
  let [i, j] = [0, 0];
  for (const [same, place] of [
    ...matches(
      was.map(({ word }) => folded(word)),
      typed.map(folded),
    ),
    [was.length, typed.length],
  ]) {
    const texts = typed.slice(j, place);
    const made =
      same > i ? inPlaceOf(was.slice(i, same), texts) : between(words.at(-1), was[same] ?? old[last], texts, room);
    for (const word of made) words.push(word);
    if (was[same]) words.push(respelled(was[same], typed[place]));
    [i, j] = [same + 1, place + 1];
  }
  return [...words, ...old.slice(last)];
}

/** With other capitals or punctuation, which can make it another number. @param {Word} word @param {string} text */
function respelled({ verbatim, ...word }, text) {
  const isSaidAlike = verbatim !== undefined && numberIn(word.word) === numberIn(text);
  const probability = word.word.trim() === text.trim() ? word.probability : 1;
  return { ...word, word: text, probability, ...(isSaidAlike && { verbatim }) };
}

/** One token can hold several characters of a script without spaces. @param {Word} word */
function unitsOf(word) {
  const texts = word.word.match(UNIT) ?? [];
  return texts.length === 1
    ? [word]
    : shared(word.start, word.end, texts).map((unit) => ({ ...unit, probability: word.probability }));
}

/** @param {number} start @param {number} end @param {string[]} texts @returns {Word[]} */
function shared(start, end, texts, isRough = false) {
  const at = (/** @type {number} */ place) =>
    Math.round(1000 * (start + ((end - start) * place) / texts.length)) / 1000;
  return texts.map((word, place) => ({
    word,
    start: at(place),
    end: at(place + 1),
    probability: 1,
    ...(isRough && { isRough }),
  }));
}

/** Each takes its time from the old word in its place, so that none falls into a pause. @param {Word[]} old @param {string[]} texts */
function inPlaceOf(old, texts) {
  const firstOf = (/** @type {number} */ owner) => Math.ceil((owner * texts.length) / old.length - 0.5);
  return old.flatMap(({ start, end, isRough }, owner) => {
    // A word that was typed in before was timed as it was spelled then.
    const needsTiming = isRough !== undefined || old.length * texts.length > 1;
    return shared(start, end, texts.slice(firstOf(owner), firstOf(owner + 1)), needsTiming);
  });
}

/**
 * Words that begin a sentence lie just before the next word, however long the pause before them.
 * @param {Word | undefined} before @param {Word | undefined} after @param {string[]} texts @param {[number, number]} room
 */
function between(before, after, texts, room) {
  const earliest = before?.end ?? Math.min(room[0], after?.start ?? Infinity);
  const [latest, seconds] = [Math.max(earliest, after?.start ?? room[1]), ADDED_SECONDS * texts.length];
  if (after && (!before || endsSentence(before)))
    return shared(Math.max(earliest, latest - seconds), latest, texts, true);
  return shared(earliest, Math.min(latest, earliest + seconds), texts, true);
}

/** The places of a longest common subsequence. @param {string[]} a @param {string[]} b */
function matches(a, b) {
  const pairs = [];
  let [i, j] = [0, 0];
  for (const { added, removed, count } of diffArrays(a, b, { timeout: MAX_DIFF_MILLISECONDS }) ?? []) {
    if (added) j += count;
    else if (removed) i += count;
    else for (let place = 0; place < count; place++) pairs.push([i++, j++]);
  }
  return pairs;
}
