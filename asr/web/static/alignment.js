// The Alignment tab: one sentence of the open transcript, drawn over its spectrogram.

import { clock, partsOf, say } from "./dom.js";
import { library, openJob, watch } from "./library.js";
import { paint } from "./picture.js";
import { decodedAudio } from "./player.js";
import { addFiles, turnOf } from "./queue.js";
import { complain, runTask, sampleFile } from "./server.js";
import { modelOf } from "./settings.js";
import { stretchOf } from "./wav.js";
import { endsSentence, following, textOf } from "./words.js";

const MARGIN_SECONDS = 0.25;
const MAX_SECONDS = 15; // of a sentence; a longer one is drawn in parts

/** @type {Parts<never, "sentence">} */
let ui;
/** @type {{language: string | null, words: Word[]}[]} */
let sentences = [];
/** @type {readonly Paragraph[] | undefined} */
let listed;
let [running, drawn] = [new AbortController(), ""];

/** @param {HTMLElement} root */
export function mount(root) {
  ui = partsOf(root);
  ui.sample.onclick = () =>
    sampleFile().then(
      (file) => openJob(addFiles([file])[0]),
      (error) => complain(ui.status, error),
    );
  ui.sentence.onchange = draw;
  ui.previous.onclick = () => step(-1);
  ui.next.onclick = () => step(1);
  // A picture costs the server a request, so none is made for a hidden tab.
  const refresh = () => root.offsetWidth && list();
  new ResizeObserver(refresh).observe(root);
  watch(refresh);
  root.dataset.ready = "";
}

function list() {
  const job = library.open;
  const turn = job && turnOf(job);
  if (!job?.paragraphs.length) say(ui.status, turn ? `${turn.doing}…` : (job?.problem ?? ""), !turn);
  if (listed === (listed = job?.paragraphs)) return;
  const chosen = sentences[ui.sentence.selectedIndex]?.words[0].start ?? 0;
  sentences = (listed ?? []).flatMap(sentencesOf);
  ui.sentence.replaceChildren(...sentences.map(({ words }) => new Option(`${clock(words[0].start)} ${textOf(words)}`)));
  ui.sentence.selectedIndex = Math.max(
    0,
    sentences.findIndex(({ words }) => words[0].start === chosen),
  );
  ui.empty.hidden = sentences.length > 0;
  ui.chooser.hidden = !sentences.length;
  draw();
}

/** @param {Paragraph} paragraph */
function sentencesOf({ language, words }) {
  /** @type {Word[][]} */
  const parts = [];
  for (const word of following(words)) {
    const last = parts.at(-1);
    if (last && !endsSentence(last[last.length - 1]) && word.end - last[0].start < MAX_SECONDS) last.push(word);
    else parts.push([word]);
  }
  return parts.map((part) => ({ language, words: part }));
}

/** @param {number} by */
function step(by) {
  if (!sentences[ui.sentence.selectedIndex + by]) return;
  ui.sentence.selectedIndex += by;
  draw();
}

async function draw() {
  const [job, index] = [library.open, ui.sentence.selectedIndex];
  ui.previous.ariaDisabled = String(index === 0);
  ui.next.ariaDisabled = String(index === sentences.length - 1);
  if (drawn === (drawn = JSON.stringify([job?.id, sentences[index]]))) return;
  running.abort();
  if (!job || !sentences[index]) return void (ui.figure.hidden = true);
  const [{ signal }, { words, language }] = [(running = new AbortController()), sentences[index]];
  const start = Math.max(words[0].start - MARGIN_SECONDS, sentences[index - 1]?.words.at(-1)?.end ?? 0);
  const end = Math.min(words[words.length - 1].end + MARGIN_SECONDS, sentences[index + 1]?.words[0].start ?? Infinity);
  const fields = {
    model: modelOf(job),
    language: language ?? "",
    start: 0,
    end: end - start,
    text: textOf(words),
  };
  say(ui.status, "Drawing…");
  try {
    const picture = await runTask(
      "picture",
      { ...fields, file: stretchOf(await decodedAudio(job), start, end) },
      { signal },
    );
    ui.figure.hidden = false;
    paint(ui, picture, start, words);
    say(ui.status, "");
  } catch (error) {
    if (signal.aborted) return;
    [ui.figure.hidden, drawn] = [true, ""];
    complain(ui.status, error);
  }
}
