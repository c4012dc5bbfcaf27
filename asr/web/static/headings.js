// The line above each paragraph: its time, and its speaker.

import { clock, make } from "./dom.js";
import { Decoration, WidgetType } from "./vendor/editor.js";
import { directionOf, speakersOf } from "./words.js";

export const NEW_SPEAKER = "";

class Heading extends WidgetType {
  /** @param {Paragraph} paragraph @param {string[]} speakers */
  constructor({ id, start, speaker }, speakers) {
    super();
    this.facts = { id, time: clock(start), chosen: speakers.indexOf(speaker ?? ""), speakers };
  }

  get estimatedHeight() {
    return 34;
  }

  /** @param {Heading} other */
  eq(other) {
    return JSON.stringify(this.facts) === JSON.stringify(other.facts);
  }

  toDOM() {
    const time = make("button", { className: "ls-time", tabIndex: -1, title: "Play from here" });
    const node = make("header", {}, time, make("select", { ariaLabel: "Speaker of this paragraph" }));
    this.updateDOM(node);
    return node;
  }

  /** In place, so that a menu keeps the focus. @param {HTMLElement} node */
  updateDOM(node) {
    const [{ id, time, chosen, speakers }, menu] = [this.facts, /** @type {HTMLSelectElement} */ (node.lastChild)];
    node.dataset.id = id;
    node.children[0].textContent = time;
    menu.replaceChildren(...speakers.map((name) => new Option(name, name)), new Option("New speaker", NEW_SPEAKER));
    Object.assign(menu, { hidden: !speakers.length, selectedIndex: chosen });
    menu.style.setProperty("--voice", String(chosen % 8));
    return true;
  }
}

/** @param {readonly Paragraph[]} paragraphs @param {(index: number) => number} startOf its place in the text */
export function headingsOf(paragraphs, startOf) {
  const speakers = speakersOf(paragraphs);
  return Decoration.set(
    paragraphs.flatMap((paragraph, index) => [
      Decoration.widget({ widget: new Heading(paragraph, speakers), block: true, side: -1 }).range(startOf(index)),
      Decoration.line({ attributes: { dir: directionOf(paragraph) } }).range(startOf(index)),
    ]),
    true,
  );
}

/** That of the paragraph whose heading it is in. @param {EventTarget | null} target */
export const idOf = (target) => (target instanceof Element && target.closest("header")?.dataset.id) || "";
