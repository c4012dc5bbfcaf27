// The transcript as one document in CodeMirror, with a line for each paragraph. It draws only what is near the screen.

import { headingsOf } from "./headings.js";
import {
  Decoration,
  EditorState,
  EditorView,
  StateEffect,
  StateField,
  Transaction,
  keymap,
  standardKeymap,
} from "./vendor/editor.js";
import { lineOf, needsSpace } from "./words.js";

const MARGIN_PIXELS = 60; // kept in view around a word that is sought

/** @typedef {(index: number, count: number, lines: string[]) => void} OnEdit so many paragraphs have become those lines */

/** @type {import("@codemirror/state").StateEffectType<import("@codemirror/view").DecorationSet>} */
const setHeadings = StateEffect.define();
const headings = StateField.define({
  create: () => Decoration.none,
  update: (set, { effects, changes }) => effects.find((each) => each.is(setHeadings))?.value ?? set.map(changes),
  provide: (field) => EditorView.decorations.from(field),
});

export class Sheet {
  /** @type {readonly Paragraph[]} */
  #paragraphs = [];
  /** @type {Map<string, (paragraph: Paragraph) => Place[]>} */
  #marks = new Map();
  /** @type {import("@codemirror/state").Extension[]} */
  #extensions;
  /** @type {EditorView} */
  #view;

  /** @param {HTMLElement} node @param {OnEdit} onEdit @param {() => void} onMove of the caret or the focus */
  constructor(node, onEdit, onMove) {
    this.node = node;
    const isCaret = () => this.#view.state.selection.main.empty;
    this.#extensions = [
      headings,
      EditorView.decorations.of((view) => this.#marksIn(view)),
      EditorView.lineWrapping,
      EditorView.perLineTextDirection.of(true),
      EditorView.contentAttributes.of({ "aria-label": "Transcript" }),
      EditorView.clipboardInputFilter.of(asParagraphs),
      // Or it would take a whole paragraph when nothing is selected, and paste a dropped file's bytes.
      EditorView.domEventHandlers({
        cut: isCaret,
        copy: isCaret,
        drop: (event) => Boolean(event.dataTransfer?.files.length),
      }),
      EditorState.transactionFilter.of(spacedJoin),
      keymap.of([{ key: "Enter", run: split, shift: split }, ...standardKeymap]),
      EditorView.updateListener.of((update) => {
        if (update.transactions.some((each) => each.docChanged && !each.annotation(Transaction.remote)))
          onEdit(...changedLines(update));
        if (update.selectionSet || update.focusChanged) onMove();
      }),
    ];
    this.#view = new EditorView({ parent: node, extensions: this.#extensions });
  }

  get hasFocus() {
    return this.#view.hasFocus;
  }

  /** For another transcript. */
  clear() {
    this.#view.setState(EditorState.create({ extensions: this.#extensions }));
    this.#view.scrollDOM.scrollTop = 0;
  }

  /** Changes only the text that differs. @param {readonly Paragraph[]} paragraphs @param {boolean} movesCaret to there */
  draw(paragraphs, movesCaret = false) {
    this.#paragraphs = paragraphs;
    const { state } = this.#view;
    const change = difference([...state.doc.iterLines()], paragraphs.map(lineOf));
    const changes = state.changes(change ?? []);
    const [doc, { head }] = [changes.apply(state.doc), state.selection.main];
    // Speakers that arrive turn spaces all over the text into line breaks, which leaves each word in its place.
    const kept = change && change.from < head && head < change.to ? Math.min(head, doc.length) : undefined;
    const anchor = change && movesCaret ? change.from + change.insert.length : kept;
    this.#view.dispatch({
      changes,
      selection: anchor === undefined ? undefined : { anchor },
      scrollIntoView: Boolean(change && movesCaret),
      effects: setHeadings.of(headingsOf(paragraphs, (index) => doc.line(index + 1).from)),
      annotations: Transaction.remote.of(true),
      filter: false,
    });
    if (movesCaret) this.#view.focus();
  }

  /** @param {string} name of a class @param {(paragraph: Paragraph) => Place[]} placesIn */
  mark(name, placesIn) {
    this.#marks.set(name, placesIn);
    this.#view.dispatch({});
  }

  /** The selection's part of each paragraph that it touches. @returns {Place[]} */
  selected() {
    const { doc, selection } = this.#view.state;
    return this.#linesIn(doc, selection.main).map(({ paragraph, line }) => ({
      paragraph,
      from: Math.max(selection.main.from - line.from, 0),
      to: Math.min(selection.main.to, line.to) - line.from,
    }));
  }

  /** @param {Place} place */
  select(place) {
    this.#view.dispatch({ selection: { anchor: this.#at(place, place.from), head: this.#at(place, place.to) } });
    this.#view.focus();
    this.reveal(place);
  }

  /** Scrolls the window too. @param {Place} place */
  reveal(place) {
    this.#view.dispatch({
      effects: EditorView.scrollIntoView(this.#at(place, place.from), { yMargin: MARGIN_PIXELS }),
    });
  }

  /** Scrolls the sheet alone, and only if it has to. @param {Place} place */
  follow(place) {
    const [view, at] = [this.#view, this.#at(place, place.from)];
    const onScreen = view.coordsAtPos(at)?.top ?? view.documentTop + view.lineBlockAt(at).top;
    const [top, height] = [onScreen - view.scrollDOM.getBoundingClientRect().top, view.scrollDOM.clientHeight];
    if (top < 0 || top > height - MARGIN_PIXELS) view.scrollDOM.scrollTop += top - height / 3;
  }

  /** @param {Place} place @param {number} offset */
  #at({ paragraph }, offset) {
    return this.#view.state.doc.line(this.#paragraphs.indexOf(paragraph) + 1).from + offset;
  }

  /** @param {import("@codemirror/state").Text} doc @param {{from: number, to: number}} range */
  #linesIn(doc, { from, to }) {
    const [first, last] = [doc.lineAt(from).number, doc.lineAt(to).number];
    return this.#paragraphs
      .slice(first - 1, last)
      .map((paragraph, index) => ({ paragraph, line: doc.line(first + index) }));
  }

  /** @param {EditorView} view */
  #marksIn({ state, viewport }) {
    const ranges = this.#linesIn(state.doc, viewport).flatMap(({ paragraph, line }) =>
      [...this.#marks].flatMap(([name, placesIn]) =>
        placesIn(paragraph)
          .filter(({ from, to }) => from < to && to <= line.length) // a line changes just before its paragraph
          .map(({ from, to }) => Decoration.mark({ class: name }).range(line.from + from, line.from + to)),
      ),
    );
    return Decoration.set(ranges, true);
  }
}

/** @param {import("@codemirror/view").ViewUpdate} update @returns {Parameters<OnEdit>} */
function changedLines({ changes, startState: { doc: before }, state: { doc: after } }) {
  let [from, to] = [before.length, 0];
  changes.iterChangedRanges((start, end) => ([from, to] = [Math.min(from, start), Math.max(to, end)]));
  const [first, last] = [before.lineAt(from).number, before.lineAt(to).number];
  return [first - 1, last - first + 1, [...after.iterLines(first, last + after.lines - before.lines + 1)]];
}

/** One change that leads from the `old` lines to the `wanted`. A space that was just typed stays. @param {string[]} old @param {string[]} wanted */
function difference(old, wanted) {
  const lines = wanted.map((line, index) => (old[index]?.trimEnd() === line.trimEnd() ? old[index] : line));
  if (old.length === lines.length && old.every((line, index) => line === lines[index])) return;
  const [before, after] = [old.join("\n"), lines.join("\n")];
  let [from, to, end] = [0, before.length, after.length];
  while (from < to && before[from] === after[from]) from++;
  while (Math.min(to, end) > from && before[to - 1] === after[end - 1]) (to--, end--);
  return { from, to, insert: after.slice(from, end) };
}

/** The break takes the place of the spaces around it. @param {EditorView} view */
function split(view) {
  let { from, to } = view.state.selection.main;
  while (from && view.state.sliceDoc(from - 1, from) === " ") from--;
  while (view.state.sliceDoc(to, to + 1) === " ") to++;
  view.dispatch({ changes: { from, to, insert: "\n" }, selection: { anchor: from + 1 }, scrollIntoView: true });
  return true;
}

/** Two paragraphs that are joined get a space between them. @param {Transaction} transaction */
function spacedJoin(transaction) {
  const { startState, newDoc, newSelection } = transaction;
  const isJoin = newDoc.lines === startState.doc.lines - 1 && newDoc.length === startState.doc.length - 1;
  const at = newSelection.main.head;
  if (!isJoin || !needsSpace(newDoc.sliceString(at - 1, at), newDoc.sliceString(at, at + 1))) return transaction;
  return [transaction, { changes: { from: at, insert: " " }, selection: { anchor: at + 1 }, sequential: true }];
}

/** Where empty lines part the paragraphs of a pasted text, its other line breaks are only wrapping. @param {string} text */
function asParagraphs(text) {
  const paragraphs = text.split(/\S\s*\n\s*\n\s*\S/.test(text) ? /\s*\n\s*\n\s*/ : /\s*\n\s*/);
  return paragraphs
    .map((each) => each.replace(/\s+/g, " "))
    .filter(Boolean)
    .join("\n");
}
