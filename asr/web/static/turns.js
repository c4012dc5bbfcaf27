// Gives paragraphs the speakers that the server has found.

import { newId } from "./dom.js";
import { paragraphOf } from "./words.js";

/** @typedef {{start: number, speaker: string, channel: number | null}} SpeakerTurn */

/** Cut wherever the speaker changes. @param {readonly Paragraph[]} paragraphs @param {SpeakerTurn[]} turns */
export function bySpeaker(paragraphs, turns) {
  const labelled = paragraphs.flatMap((paragraph) => {
    const own = turns.filter(({ channel }) => channel === (paragraph.channel ?? null));
    /** @type {{speaker: string | null, words: Word[]}[]} */
    const parts = [];
    let turn = 0;
    for (const word of paragraph.words) {
      while (own[turn + 1]?.start <= word.start) turn++;
      const speaker = own[turn]?.speaker ?? null;
      if (parts.at(-1)?.speaker !== speaker) parts.push({ speaker, words: [] });
      parts.at(-1)?.words.push(word);
    }
    return parts.map(({ speaker, words }, index) =>
      paragraphOf({ ...paragraph, speaker }, words, index ? newId() : paragraph.id),
    );
  });
  const names = typedNames(paragraphs, labelled);
  return labelled.map((each) => ({ ...each, speaker: names.get(each.speaker) ?? each.speaker }));
}

/**
 * A name that the user typed goes to the new speaker who has most of its words.
 * @param {readonly Paragraph[]} before @param {readonly Paragraph[]} after
 */
function typedNames(before, after) {
  const [old, found] = [before, after].map((all) => all.flatMap(({ words, speaker }) => words.map(() => speaker)));
  /** @type {Map<string, number>} */
  const shared = new Map();
  old.forEach((name, index) => {
    const pair = `${found[index]}\n${name}`;
    if (name && !/^Speaker \d+$/.test(name)) shared.set(pair, (shared.get(pair) ?? 0) + 1);
  });
  /** @type {Map<string | null, string>} */
  const names = new Map();
  for (const [label, name] of [...shared].sort((a, b) => b[1] - a[1]).map(([pair]) => pair.split("\n"))) {
    if (!names.has(label) && ![...names.values()].includes(name)) names.set(label, name);
  }
  return names;
}
