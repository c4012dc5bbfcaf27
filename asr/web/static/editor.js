// Typing in the transcript, which follows the player.

import { hold, join, split, travel, type } from "./edits.js";
import { library, watch } from "./library.js";
import { playFrom, player } from "./player.js";
import { Sheet } from "./sheet.js";
import { DOUBTFUL_BELOW, placesOf, textOf } from "./words.js";

const HELD_SECONDS = 0.3; // a word stays lit through a short pause
const LEAD_SECONDS = 1; // played before a doubtful word

const doubtfulIn = (/** @type {Paragraph} */ each) =>
  placesOf(each).filter(({ word }) => word.probability < DOUBTFUL_BELOW);
const caretAt = (/** @type {Paragraph} */ paragraph, /** @type {number} */ at) => ({ paragraph, from: at, to: at });

export class Editor {
  /** @type {Word | undefined} */
  #lit;
  /** @type {readonly Paragraph[]} */
  #paragraphs = [];
  #follows = true; // until the user scrolls or types
  #frame = 0;

  /** @param {HTMLElement} node */
  constructor(node) {
    const sheet = (this.sheet = new Sheet(node));
    sheet.mark("ls-doubtful", doubtfulIn);
    node.onclick = (event) => this.#onClick(event);
    node.onkeydown = (event) => this.#onKey(event);
    node.onbeforeinput = (event) => this.#onBeforeInput(event);
    node.oninput = ({ target }) => target instanceof HTMLParagraphElement && this.#onInput(target);
    node.onpaste = (event) => {
      event.preventDefault();
      document.execCommand("insertText", false, event.clipboardData?.getData("text/plain").replace(/\s+/g, " "));
    };
    node.addEventListener("focusin", ({ target }) => hold(sheet.idOf(target)));
    node.addEventListener("focusout", () => hold(""));
    for (const name of ["wheel", "touchmove", "pointerdown", "keydown"]) {
      node.addEventListener(name, () => (this.#follows = false), { passive: true });
    }
    for (const name of ["play", "seeked"])
      player.addEventListener(name, () => ((this.#follows = true), this.#follow()));
    watch(() => {
      const paragraphs = library.open?.paragraphs ?? [];
      if (paragraphs === this.#paragraphs) return;
      const isOther = paragraphs[0]?.id !== this.#paragraphs[0]?.id;
      const here = document.activeElement instanceof HTMLParagraphElement ? sheet.selected() : undefined;
      sheet.draw((this.#paragraphs = paragraphs));
      if (here && !isOther && sheet.selected()?.from !== here.from) this.#putBack(here);
      if (isOther) node.scrollTop = 0;
    });
  }

  /** Leaves the caret where the change was. @param {"undo" | "redo"} way */
  travel(way) {
    const changed = library.open && travel(library.open, way);
    if (!changed) return;
    const [now, before] = [textOf(changed.paragraph.words), textOf(changed.before?.words ?? [])];
    let same = 0;
    while (same < Math.min(now.length, before.length) && now.at(-1 - same) === before.at(-1 - same)) same++;
    this.sheet.select(caretAt(changed.paragraph, now.length - same));
  }

  /** Selects it, to be typed over, and plays it. Returns whether there is one. */
  nextDoubtful(isBackwards = false) {
    const [places, here] = [this.#paragraphs.flatMap(doubtfulIn), this.sheet.selected()];
    const order = (/** @type {Place} */ place) =>
      here ? this.#indexOf(place) - this.#indexOf(here) || place.from - here.from || Number(here.from === here.to) : 1;
    const next = isBackwards ? places.findLast((each) => order(each) < 0) : places.find((each) => order(each) > 0);
    const place = next ?? places.at(isBackwards ? -1 : 0);
    if (!place) return false;
    const marks = place.word.word.match(/(?<=.)\p{P}*$/u)?.[0].length ?? 0; // they are seldom what is wrong
    this.sheet.select({ ...place, to: place.to - marks });
    playFrom(place.word.start - LEAD_SECONDS);
    return true;
  }

  /** The speakers may arrive in mid-word, and cut the paragraph that has the caret. @param {Place} caret */
  #putBack({ paragraph, from }) {
    const old = placesOf(paragraph).findLast((place) => place.from <= from);
    const place = this.#paragraphs.flatMap(placesOf).findLast(({ word }) => word.start === old?.word.start);
    if (old && place) this.sheet.select(caretAt(place.paragraph, place.from + from - old.from));
  }

  /** @param {Place} place */
  #indexOf({ paragraph }) {
    return this.#paragraphs.indexOf(paragraph);
  }

  /** @param {MouseEvent} event */
  #onClick({ target, detail }) {
    const [paragraph, here] = [
      this.#paragraphs.find(({ id }) => id === this.sheet.idOf(target)),
      this.sheet.selected(),
    ];
    if (paragraph && target instanceof HTMLButtonElement) playFrom(paragraph.start);
    if (!(target instanceof HTMLParagraphElement) || !here || here.from !== here.to || detail > 1) return;
    const place = placesOf(here.paragraph).findLast(({ from }) => from <= here.from);
    if (place) playFrom(place.word.start);
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const here = this.sheet.selected();
    if (!here || !library.open || here.from !== here.to || event.shiftKey || event.isComposing) return;
    if (!(event.target instanceof HTMLParagraphElement)) return;
    const [index, size] = [this.#indexOf(here), event.target.textContent?.length ?? 0];
    const before = here.from === 0 ? this.#paragraphs[index - 1] : undefined;
    const after = here.from >= size ? this.#paragraphs[index + 1] : undefined;
    if (before && ["ArrowUp", "ArrowLeft", "Backspace"].includes(event.key)) {
      if (event.key === "Backspace") join(library.open, index);
      this.sheet.select(caretAt(before, textOf(before.words).length + Number(event.key === "Backspace")));
    } else if (after && event.key === "Delete") {
      join(library.open, index + 1);
      this.sheet.select(here);
    } else if (after && ["ArrowDown", "ArrowRight"].includes(event.key)) this.sheet.select(caretAt(after, 0));
    else return;
    event.preventDefault();
  }

  /** @param {InputEvent} event */
  #onBeforeInput(event) {
    const here = this.sheet.selected();
    if (["insertParagraph", "insertLineBreak"].includes(event.inputType)) {
      const second = here && library.open && split(library.open, this.#indexOf(here), here.from);
      if (second) this.sheet.select(caretAt(second, 0));
    } else if (event.inputType.startsWith("history")) this.travel(event.inputType === "historyUndo" ? "undo" : "redo");
    else return;
    event.preventDefault();
  }

  /** @param {HTMLElement} node */
  #onInput(node) {
    const index = this.#paragraphs.findIndex(({ id }) => id === this.sheet.idOf(node));
    if (library.open && index >= 0) type(library.open, index, node.textContent ?? "");
  }

  #follow() {
    cancelAnimationFrame(this.#frame);
    if (!player.paused) this.#frame = requestAnimationFrame(() => this.#follow());
    const now = player.currentTime;
    const paragraph = this.#paragraphs.findLast(({ start }) => start <= now);
    const place = paragraph && placesOf(paragraph).findLast(({ word }) => word.start <= now);
    const lit = place && now <= place.word.end + HELD_SECONDS ? place.word : undefined;
    if (lit === this.#lit) return;
    this.#lit = lit;
    this.sheet.mark("ls-current", (each) => placesOf(each).filter(({ word }) => word === lit));
    if (place && this.#follows) this.sheet.reveal(place);
  }
}
