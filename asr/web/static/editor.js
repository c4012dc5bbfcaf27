// Correcting the open transcript, which follows the player.

import { change, hold, travel, type, withWords } from "./edits.js";
import { idOf } from "./headings.js";
import { library, watch } from "./library.js";
import { playFrom, player } from "./player.js";
import { Sheet } from "./sheet.js";
import { DOUBTFUL_BELOW, cached, placesOf } from "./words.js";

const HELD_SECONDS = 0.3; // a word stays lit through a short pause
const LEAD_SECONDS = 1; // played before a doubtful word

const doubtfulIn = cached((/** @type {Paragraph} */ each) =>
  placesOf(each).filter(({ word }) => word.probability < DOUBTFUL_BELOW),
);

export class Editor {
  /** @type {Word | undefined} */
  #lit;
  /** @type {Job | undefined} */
  #job;
  /** @type {readonly Paragraph[]} */
  #paragraphs = [];
  #follows = true; // until the user scrolls or types
  #isTravelling = false;
  #frame = 0;

  /** @param {HTMLElement} node */
  constructor(node) {
    /** @type {Sheet} */
    this.sheet = new Sheet(
      node,
      (...edit) => this.#job && type(this.#job, ...edit),
      () => hold((this.sheet.hasFocus && this.sheet.selected().at(-1)?.paragraph.id) || ""),
    );
    this.sheet.mark("ls-doubtful", doubtfulIn);
    node.onclick = (event) => this.#onClick(event);
    // From the browser's own menu.
    node.onbeforeinput = (event) => {
      if (!event.inputType.startsWith("history")) return;
      event.preventDefault();
      this.travel(event.inputType === "historyUndo" ? "undo" : "redo");
    };
    for (const name of ["wheel", "touchmove", "pointerdown", "keydown"]) {
      node.addEventListener(name, () => (this.#follows = false), { passive: true });
    }
    for (const name of ["play", "seeked"])
      player.addEventListener(name, () => ((this.#follows = true), this.#follow()));
    watch(() => {
      if (this.#job !== (this.#job = library.open)) this.sheet.clear();
      else if (this.#job?.paragraphs === this.#paragraphs) return;
      this.sheet.draw((this.#paragraphs = this.#job?.paragraphs ?? []), this.#isTravelling);
    });
  }

  /** Leaves the caret where the change was. @param {"undo" | "redo"} way */
  travel(way) {
    this.#isTravelling = true;
    if (this.#job) travel(this.#job, way);
    this.#isTravelling = false;
  }

  /** Selects it, to be typed over, and plays it. Returns whether there is one. */
  nextDoubtful(isBackwards = false) {
    const [places, [here]] = [this.#paragraphs.flatMap(doubtfulIn), this.sheet.selected()];
    const indexOf = (/** @type {Place} */ { paragraph }) => this.#paragraphs.indexOf(paragraph);
    const order = (/** @type {Place} */ place) =>
      indexOf(place) - indexOf(here) || place.from - here.from || Number(here.from === here.to);
    const next = isBackwards ? places.findLast((each) => order(each) < 0) : places.find((each) => order(each) > 0);
    const place = next ?? places.at(isBackwards ? -1 : 0);
    if (!place) return false;
    const marks = place.word.word.match(/(?<=\S)\p{P}*$/u)?.[0].length ?? 0; // they are seldom what is wrong
    this.sheet.select({ ...place, to: place.to - marks });
    playFrom(place.word.start - LEAD_SECONDS);
    return true;
  }

  /** The doubtful words at the caret, or in the selection, are right. */
  accept() {
    const places = this.sheet
      .selected()
      .flatMap((here) => doubtfulIn(here.paragraph).filter(({ from, to }) => from <= here.to && here.from <= to));
    const accepted = new Map(places.map(({ word }) => [word, { ...word, probability: 1 }]));
    if (this.#job && accepted.size) change(this.#job, withWords(this.#paragraphs, accepted));
  }

  /** @param {MouseEvent} event */
  #onClick({ target, detail }) {
    const headed = this.#paragraphs.find(({ id }) => id === idOf(target));
    if (headed && target instanceof HTMLButtonElement) playFrom(headed.start);
    const [here, ...more] = this.sheet.selected();
    const isInText = target instanceof Element && target.closest(".cm-line");
    if (!isInText || !here || more.length || here.from !== here.to || detail > 1) return;
    const place = placesOf(here.paragraph).findLast(({ from }) => from <= here.from);
    if (place) playFrom(place.word.start);
  }

  #follow() {
    cancelAnimationFrame(this.#frame);
    if (!player.paused) this.#frame = requestAnimationFrame(() => this.#follow());
    const now = player.currentTime;
    const paragraph = this.#paragraphs.findLast(({ start, words }) => words.length && start <= now);
    const place = paragraph && placesOf(paragraph).findLast(({ word }) => word.start <= now);
    const lit = place && now <= place.word.end + HELD_SECONDS ? place.word : undefined;
    if (lit === this.#lit) return;
    this.#lit = lit;
    this.sheet.mark("ls-current", (each) => placesOf(each).filter(({ word }) => word === lit));
    if (place && this.#follows) this.sheet.follow(place);
  }
}
