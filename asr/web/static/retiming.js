// Times the words that were typed in against the recording, once the typing pauses.

import { historyOf, roomOf } from "./edits.js";
import { library, update, watch } from "./library.js";
import { decodedAudio } from "./player.js";
import { runTask } from "./server.js";
import { modelOf } from "./settings.js";
import { stretchOf } from "./wav.js";
import { following, textOf } from "./words.js";

const IDLE_MILLISECONDS = 1200;
const RETRY_MILLISECONDS = 10_000;
const NEIGHBOURS = 4; // words on each side, by which the aligner finds its place
const MAX_REACH_SECONDS = 60; // past the first or last word of a paragraph, where a whole sentence may have been missed

/** @type {WeakSet<Paragraph>} */
const tried = new WeakSet();
/** @type {readonly Paragraph[] | undefined} */
let seen;
let timer = 0;

export function keepTimed() {
  watch(() => {
    if (seen === library.open?.paragraphs) return;
    seen = library.open?.paragraphs;
    clearTimeout(timer);
    timer = setTimeout(timeNext, IDLE_MILLISECONDS);
  });
}

async function timeNext() {
  const job = library.open;
  const paragraph = job?.paragraphs.find((each) => !tried.has(each) && each.words.some(({ isRough }) => isRough));
  if (!job || !paragraph || job.state === "recording" || !historyOf(job).undo.length) return; // or it was typed in another tab
  tried.add(paragraph);
  // Their rough times stand until a later change tries again.
  const words = await timed(job, paragraph).catch(
    () => void setTimeout(() => tried.delete(paragraph), RETRY_MILLISECONDS),
  );
  const index = job.paragraphs.indexOf(paragraph);
  if (words && index >= 0)
    update(job, { paragraphs: job.paragraphs.with(index, { ...paragraph, start: words[0].start, words }) });
  timeNext();
}

/** @param {Job} job @param {Paragraph} paragraph */
async function timed(job, paragraph) {
  const [{ words }, room] = [paragraph, roomOf(job, job.paragraphs.indexOf(paragraph))];
  const first = words.findIndex(({ isRough }) => isRough) - NEIGHBOURS;
  const last = words.findLastIndex(({ isRough }) => isRough) + NEIGHBOURS;
  const start = words[first - 1]?.end ?? Math.max(room[0], words[0].start - MAX_REACH_SECONDS);
  const end = words[last + 1]?.start ?? Math.min(room[1], words[words.length - 1].end + MAX_REACH_SECONDS);
  const [offset, stretch] = [Math.max(first, 0), words.slice(Math.max(first, 0), last + 1)];
  const fields = { model: modelOf(job), language: paragraph.language ?? "", text: textOf(following(stretch)) };
  /** @type {{segments: Segment[]}} */
  const { segments } = await runTask("retime", { ...fields, file: stretchOf(await decodedAudio(job), start, end) });
  const found = segments.flatMap((segment) => segment.words);
  if (found.length !== stretch.length) return null;
  let earliest = room[0];
  return words.map((word, index) => {
    if (word.isRough) {
      const latest = words.slice(index).find(({ isRough }) => !isRough)?.start ?? room[1];
      const within = (/** @type {number} */ time) =>
        Math.max(earliest, Math.min(latest, Math.round(1000 * (start + time)) / 1000));
      word = {
        ...word,
        start: within(found[index - offset].start),
        end: within(found[index - offset].end),
        isRough: false,
      };
    }
    earliest = word.end;
    return word;
  });
}
