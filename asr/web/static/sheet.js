// Draws paragraphs as plain editable text. Marks are the browser's highlights, which leave the text and the caret alone.

import { clock, make } from "./dom.js";
import { speakersOf, textOf } from "./words.js";

export const NEW_SPEAKER = "";

/** @typedef {{node: HTMLElement, time: HTMLElement, speaker: HTMLSelectElement, text: HTMLElement, drawn?: Paragraph}} Row */

export class Sheet {
  /** @type {Map<string, Row>} */
  #rows = new Map();
  /** @type {Map<string, (paragraph: Paragraph) => Place[]>} */
  #marks = new Map();
  /** @type {Set<string>} an hour has thousands of marks, so only those near the screen are made */
  #inView = new Set();
  #speakers = "";

  /** @param {HTMLElement} node */
  constructor(node) {
    this.node = node;
    const onChange = (/** @type {IntersectionObserverEntry[]} */ entries) => {
      for (const { target, isIntersecting } of entries)
        this.#inView[isIntersecting ? "add" : "delete"](this.idOf(target));
      this.#paintAll();
    };
    this.observer = new IntersectionObserver(onChange, { root: node, rootMargin: "300px" });
    node.addEventListener("focusin", ({ target }) => this.#takeTabStop(this.#rows.get(this.idOf(target))));
  }

  /** @param {readonly Paragraph[]} paragraphs */
  draw(paragraphs) {
    const [ids, speakers] = [new Set(paragraphs.map(({ id }) => id)), speakersOf(paragraphs)];
    const hasNewNames = this.#speakers !== (this.#speakers = speakers.join("\n"));
    for (const [id, { node }] of this.#rows) {
      if (ids.has(id)) continue;
      this.observer.unobserve(node);
      node.remove();
      this.#rows.delete(id);
    }
    /** @type {HTMLElement | undefined} */
    let before;
    for (const paragraph of paragraphs) {
      const row = this.#rows.get(paragraph.id) ?? this.#add(paragraph.id, before);
      if (hasNewNames || row.drawn?.speaker !== paragraph.speaker) drawSpeaker(row, paragraph.speaker, speakers);
      if (row.drawn !== paragraph) {
        row.time.textContent = clock(paragraph.start);
        if (row.text.textContent?.trimEnd() !== textOf(paragraph.words)) row.text.textContent = textOf(paragraph.words);
        row.drawn = paragraph;
      }
      before = row.node;
    }
    if (!this.node.querySelector("p[tabindex='0']")) this.#takeTabStop(this.#rows.get(paragraphs[0]?.id));
    this.#paintAll();
  }

  /** @param {string} name of a ::highlight @param {(paragraph: Paragraph) => Place[]} placesIn */
  mark(name, placesIn) {
    this.#marks.set(name, placesIn);
    const paragraphs = [...this.#inView].flatMap((id) => this.#rows.get(id)?.drawn ?? []);
    const ranges = paragraphs.flatMap(placesIn).flatMap((place) => this.#bounds(place) ?? []);
    CSS.highlights?.set(name, new Highlight(...ranges.map((bounds) => new StaticRange(bounds))));
  }

  /** @param {EventTarget | null} target */
  idOf(target) {
    return (target instanceof Element && target.closest("[data-id]")?.getAttribute("data-id")) || "";
  }

  /** The selection, if it lies in one paragraph. @returns {Place | undefined} */
  selected() {
    const range = getSelection()?.rangeCount ? getSelection()?.getRangeAt(0) : undefined;
    const holder = range?.commonAncestorContainer;
    const row = this.#rows.get(this.idOf(holder instanceof Element ? holder : (holder?.parentElement ?? null)));
    if (!range || !holder || !row?.drawn || !row.text.contains(holder)) return;
    const before = new Range();
    before.setStart(row.text, 0);
    before.setEnd(range.startContainer, range.startOffset);
    const from = String(before).length;
    return { paragraph: row.drawn, from, to: from + String(range).length };
  }

  /** @param {Place} place */
  select(place) {
    this.#rows.get(place.paragraph.id)?.text.focus({ preventScroll: true });
    const bounds = this.#bounds(place);
    if (bounds)
      getSelection()?.setBaseAndExtent(
        bounds.startContainer,
        bounds.startOffset,
        bounds.endContainer,
        bounds.endOffset,
      );
    this.reveal(place);
  }

  /** Scrolls the sheet alone, and only if it has to. @param {Place} place */
  reveal(place) {
    const [bounds, range] = [this.#bounds(place), new Range()];
    if (!bounds) return;
    range.setStart(bounds.startContainer, bounds.startOffset);
    range.setEnd(bounds.endContainer, bounds.endOffset);
    const top = range.getBoundingClientRect().top - this.node.getBoundingClientRect().top;
    if (top < 0 || top > this.node.clientHeight - 50) this.node.scrollTop += top - this.node.clientHeight / 3;
  }

  /** @param {Place} place */
  #bounds({ paragraph, from, to }) {
    const text = this.#rows.get(paragraph.id)?.text;
    text?.normalize();
    const node = text?.firstChild;
    if (!(node instanceof Text)) return;
    return {
      startContainer: node,
      startOffset: Math.min(from, node.length),
      endContainer: node,
      endOffset: Math.min(to, node.length),
    };
  }

  #paintAll() {
    for (const [name, placesIn] of this.#marks) this.mark(name, placesIn);
  }

  /** @param {string} id @param {HTMLElement | undefined} before @returns {Row} */
  #add(id, before) {
    const time = make("button", { className: "ls-time", tabIndex: -1, title: "Play from here" });
    const speaker = make("select", { ariaLabel: "Speaker of this paragraph", tabIndex: -1 });
    const text = make("p", {
      contentEditable: "plaintext-only",
      role: "textbox",
      ariaLabel: "Paragraph",
      dir: "auto",
      tabIndex: -1,
      spellcheck: false,
    });
    const node = make("div", {}, make("header", {}, time, speaker), text);
    node.dataset.id = id;
    if (before) before.after(node);
    else this.node.prepend(node);
    this.observer.observe(node);
    const row = { node, time, speaker, text };
    this.#rows.set(id, row);
    return row;
  }

  /** The Tab key stops at one paragraph, and the arrow keys lead to the others. @param {Row | undefined} row */
  #takeTabStop(row) {
    if (!row) return;
    for (const node of this.node.querySelectorAll("[tabindex='0']")) node.setAttribute("tabindex", "-1");
    row.speaker.tabIndex = row.text.tabIndex = 0;
  }
}

/** @param {Row} row @param {string | null} speaker @param {string[]} speakers */
function drawSpeaker(row, speaker, speakers) {
  row.speaker.hidden = !speakers.length;
  row.speaker.replaceChildren(
    ...speakers.map((name) => new Option(name, name)),
    new Option("New speaker", NEW_SPEAKER),
  );
  row.speaker.selectedIndex = speakers.indexOf(speaker ?? "");
  row.speaker.style.setProperty("--voice", String(row.speaker.selectedIndex % 8));
}
