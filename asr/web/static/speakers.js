// Naming speakers, and moving a paragraph from one to another.

import { make } from "./dom.js";
import { change } from "./edits.js";
import { NEW_SPEAKER, idOf } from "./headings.js";
import { isBusy, library, watch } from "./library.js";
import { findSpeakers } from "./queue.js";
import { speakersOf } from "./words.js";

const AGAIN =
  "Find the speakers again? The names that you typed are kept, but a paragraph that you moved may move back.";

/** @param {Parts<never, "speakerCount">} ui @param {import("./sheet.js").Sheet} sheet */
export function mountSpeakers(ui, sheet) {
  let drawn = "";
  for (let count = 1; count <= 12; count++) ui.speakerCount.add(new Option(String(count)));
  ui.findSpeakers.onclick = () => {
    const job = library.open;
    if (!job || isBusy(job) || (speakersOf(job.paragraphs).length && !confirm(AGAIN))) return;
    findSpeakers(job, ui.speakerCount.value);
  };
  ui.noSpeakers.onclick = () => relabel(() => null);
  sheet.node.onchange = ({ target }) => {
    if (!(target instanceof HTMLSelectElement)) return;
    const name = target.value === NEW_SPEAKER ? unusedName() : target.value;
    relabel(({ id, speaker }) => (id === idOf(target) ? name : speaker));
  };
  watch(() => {
    const names = speakersOf(library.open?.paragraphs ?? []);
    ui.findSpeakers.ariaDisabled = String(!library.open || isBusy(library.open));
    ui.noSpeakers.hidden = !names.length;
    if (drawn === (drawn = names.join("\n"))) return;
    ui.swapped.hidden = true;
    // The fields stay, so that the Tab key leads from one name to the next.
    while (ui.names.children.length > names.length) ui.names.lastChild?.remove();
    while (ui.names.children.length < names.length) ui.names.append(make("input", { maxLength: 80, dir: "auto" }));
    ui.names.querySelectorAll("input").forEach((field, index) => offerRenaming(ui, field, names[index], index));
  });
}

/**
 * To another speaker's name, it swaps the two, and offers to make them one.
 * @param {Parts} ui @param {HTMLInputElement} field @param {string} name @param {number} index
 */
function offerRenaming(ui, field, name, index) {
  if (field.value !== name) field.value = name;
  field.ariaLabel = `Name of ${name}`;
  field.style.setProperty("--voice", String(index % 8));
  field.onchange = () => {
    const typed = (field.value = field.value.trim().replace(/\s+/g, " ") || name);
    if (typed === name) return;
    const isTaken = speakersOf(library.open?.paragraphs ?? []).includes(typed);
    relabel(({ speaker }) => (speaker === name ? typed : speaker === typed ? name : speaker));
    ui.swapped.hidden = !isTaken;
    ui.merge.onclick = () => relabel(({ speaker }) => (speaker === name ? typed : speaker));
  };
}

/** @param {(paragraph: Paragraph) => string | null} speakerOf */
function relabel(speakerOf) {
  const job = library.open;
  if (job)
    change(
      job,
      job.paragraphs.map((each) => (speakerOf(each) === each.speaker ? each : { ...each, speaker: speakerOf(each) })),
    );
}

function unusedName() {
  const names = speakersOf(library.open?.paragraphs ?? []);
  let number = names.length + 1;
  while (names.includes(`Speaker ${number}`)) number++;
  return `Speaker ${number}`;
}
