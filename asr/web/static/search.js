// Find and replace.

import { say } from "./dom.js";
import { change, roomOf } from "./edits.js";
import { library, watch } from "./library.js";
import { retyped } from "./rewording.js";
import { UNSPACED, lineOf } from "./words.js";

const LETTER = `(?![${UNSPACED}])[\\p{L}\\p{M}\\p{N}]`;

/** Returns what opens it. @param {Parts<"find" | "replacement" | "whole" | "matchCase">} ui @param {import("./sheet.js").Sheet} sheet */
export function mountSearch(ui, sheet) {
  /** @type {Place[]} */
  let found = [];
  let chosen = 0;
  /** @type {readonly Paragraph[] | undefined} */
  let searched;

  function refresh() {
    searched = library.open?.paragraphs;
    const pattern = ui.search.hidden ? null : patternOf(ui.find.value, ui.whole.checked, ui.matchCase.checked);
    const none = ui.whole.checked ? "Not found as a whole word" : "Not found";
    found = pattern && searched ? searched.flatMap((paragraph) => matchesIn(paragraph, pattern)) : [];
    chosen = found.length && (chosen + found.length) % found.length;
    say(ui.count, !pattern ? "" : found.length ? `${chosen + 1} of ${found.length}` : none);
    sheet.mark("ls-found", (each) => found.filter(({ paragraph }) => paragraph === each));
    sheet.mark("ls-chosen", (each) => (found[chosen]?.paragraph === each ? [found[chosen]] : []));
  }

  /** @param {number} index */
  function choose(index) {
    chosen = index;
    refresh();
    if (found.length) sheet.reveal(found[chosen]);
  }

  /** @param {Place[]} places */
  function replace(places) {
    const job = library.open;
    if (!job || !places.length) return;
    const paragraphs = job.paragraphs.map((paragraph, index) => {
      const own = places.filter((place) => place.paragraph === paragraph);
      const put = (/** @type {string} */ text, /** @type {Place} */ { from, to }) =>
        text.slice(0, from) + ui.replacement.value + text.slice(to);
      if (!own.length) return paragraph;
      return retyped([paragraph], [own.reduceRight(put, lineOf(paragraph))], roomOf(job, index))[0];
    });
    change(job, paragraphs);
  }

  function replaceChosen() {
    const [place, later] = [chosen, found.length - chosen - 1];
    replace(found.slice(place, place + 1));
    choose(found.length - later); // the replacement may itself be a match
  }

  function show(isOpen = ui.search.hidden) {
    if (!isOpen && found[chosen] && ui.search.contains(document.activeElement)) sheet.select(found[chosen]);
    ui.search.hidden = !isOpen;
    ui.openSearch.ariaExpanded = String(isOpen);
    if (isOpen) (ui.find.focus(), ui.find.select());
    refresh();
  }

  ui.find.oninput = ui.whole.onchange = ui.matchCase.onchange = () => choose(0);
  ui.search.onkeydown = (event) => {
    if (event.isComposing) return;
    if (event.key === "Escape") (event.stopPropagation(), show(false));
    else if (event.key === "Enter" && event.target === ui.find) choose(chosen + (event.shiftKey ? -1 : 1));
    else if (event.key === "Enter" && event.target === ui.replacement) replaceChosen();
  };
  ui.findNext.onclick = () => choose(chosen + 1);
  ui.replace.onclick = replaceChosen;
  ui.replaceAll.onclick = () => {
    const { length } = found;
    replace(found);
    say(ui.count, `Replaced ${length}`);
  };
  watch(() => !ui.search.hidden && searched !== library.open?.paragraphs && refresh());
  return show;
}

/** @param {string} text @param {boolean} isWhole @param {boolean} matchesCase */
function patternOf(text, isWhole, matchesCase) {
  const literal = text
    .replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")
    .replace(/\s+/g, "\\s+")
    .replace(/['’ʼ]/g, "['’ʼ]");
  // No letter may go on from a letter at either end.
  const edge = isWhole ? `(?!(?<=${LETTER})${LETTER})` : "";
  return text.trim() ? new RegExp(edge + literal + edge, matchesCase ? "gu" : "giu") : null;
}

/** @param {Paragraph} paragraph @param {RegExp} pattern */
function matchesIn(paragraph, pattern) {
  return [...lineOf(paragraph).matchAll(pattern)].map(({ index, 0: text }) => ({
    paragraph,
    from: index,
    to: index + text.length,
  }));
}
