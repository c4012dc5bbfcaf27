// Find and replace.

import { say } from "./dom.js";
import { change, withText } from "./edits.js";
import { library, watch } from "./library.js";
import { UNSPACED, textOf } from "./words.js";

const LETTER = `(?![${UNSPACED}])[\\p{L}\\p{N}]`;

/** Returns what opens it. @param {Parts<"find" | "replacement" | "whole">} ui @param {import("./sheet.js").Sheet} sheet */
export function mountSearch(ui, sheet) {
  /** @type {Place[]} */
  let found = [];
  let chosen = 0;
  /** @type {readonly Paragraph[] | undefined} */
  let searched;

  function refresh() {
    searched = library.open?.paragraphs;
    const pattern = ui.search.hidden ? null : patternOf(ui.find.value, ui.whole.checked);
    found = pattern && searched ? searched.flatMap((paragraph) => matchesIn(paragraph, pattern)) : [];
    chosen = found.length && (chosen + found.length) % found.length;
    say(ui.count, !pattern ? "" : found.length ? `${chosen + 1} of ${found.length}` : "Not found");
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
      return own.length ? withText(job, index, own.reduceRight(put, textOf(paragraph.words))) : paragraph;
    });
    change(job, paragraphs);
  }

  ui.find.oninput = ui.whole.onchange = () => choose(0);
  ui.find.onkeydown = ({ key, shiftKey }) => void (key === "Enter" && choose(chosen + (shiftKey ? -1 : 1)));
  ui.findNext.onclick = () => choose(chosen + 1);
  ui.replace.onclick = () => {
    const [place, later] = [chosen, found.length - chosen - 1];
    replace(found.slice(place, place + 1));
    choose(found.length - later); // the replacement may itself be a match
  };
  ui.replaceAll.onclick = () => {
    const { length } = found;
    replace(found);
    say(ui.count, `Replaced ${length}`);
  };
  watch(() => searched !== library.open?.paragraphs && refresh());
  return (isOpen = ui.search.hidden) => {
    ui.search.hidden = !isOpen;
    ui.openSearch.ariaExpanded = String(isOpen);
    if (isOpen) (ui.find.focus(), ui.find.select());
    refresh();
  };
}

/** @param {string} text @param {boolean} isWhole */
function patternOf(text, isWhole) {
  const literal = text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+");
  return text.trim() ? new RegExp(isWhole ? `(?<!${LETTER})${literal}(?!${LETTER})` : literal, "giu") : null;
}

/** @param {Paragraph} paragraph @param {RegExp} pattern */
function matchesIn(paragraph, pattern) {
  return [...textOf(paragraph.words).matchAll(pattern)].map(({ index, 0: text }) => ({
    paragraph,
    from: index,
    to: index + text.length,
  }));
}
