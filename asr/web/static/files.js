// The Files tab: bringing recordings in, and the tools around the open transcript.

import { clock, make, partsOf, reasonOf, say } from "./dom.js";
import { mountDownloads } from "./downloads.js";
import { Editor } from "./editor.js";
import { historyOf } from "./edits.js";
import { mountJobList } from "./joblist.js";
import { fileOf, isBusy, library, openJob, watch } from "./library.js";
import { playOrPause, player } from "./player.js";
import { addFiles, transcribe } from "./queue.js";
import { record } from "./recorder.js";
import { keepTimed } from "./retiming.js";
import { mountSearch } from "./search.js";
import { sampleFile } from "./server.js";
import { mountSpeakers } from "./speakers.js";
import { recall, remember } from "./storage.js";
import { isElsewhere } from "./tabs.js";
import { languageOf } from "./words.js";

const STEP_BACK_SECONDS = 3;

/** @type {Parts<"input" | "find" | "replacement" | "whole", "speed" | "speakerCount">} */
let ui;
/** @type {Awaited<ReturnType<typeof record>> | undefined} */
let recorder;

const complain = (/** @type {unknown} */ error) => say(ui.status, reasonOf(error), true);

/** @param {HTMLElement} root @param {{upload_megabytes: number}} limits */
export function mount(root, limits) {
  ui = partsOf(root);
  mountIntake(root, limits.upload_megabytes);
  mountJobList(ui.jobs);
  mountTools(root, new Editor(ui.sheet));
  keepTimed();
  const offer = mountDownloads(ui.downloads, ui.saving);
  watch(() => (draw(library.open), offer(library.open)));
  root.dataset.ready = "";
}

/** @param {HTMLElement} root @param {number} megabytes */
function mountIntake(root, megabytes) {
  /** @param {Iterable<File> | null} given */
  function take(given) {
    const files = [...(given ?? [])];
    const large = files.filter(({ size }) => size > megabytes * 2 ** 20);
    say(ui.status, large.map(({ name }) => `${name}: larger than the limit of ${megabytes} MB`).join(". "), true);
    addFiles(files.filter((file) => !large.includes(file)));
    ui.input.value = "";
  }

  ui.hint.textContent = `or drop audio or video here, each up to ${megabytes.toLocaleString("en")}\u00a0MB`;
  ui.choose.onclick = () => ui.input.click();
  ui.input.onchange = () => take(ui.input.files);
  root.ondragover = (event) => event.preventDefault();
  root.ondrop = (event) => {
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    take(event.dataTransfer.files);
  };
  ui.sample.onclick = () => sampleFile().then((file) => take([file]), complain);
  ui.record.onclick = ({ detail }) => void (detail > 1 || toggleRecording());
  // As a job of its own, so that the corrected one stays.
  ui.again.onclick = () => library.open && fileOf(library.open).then((file) => openJob(addFiles([file])[0]), complain);
  take(ui.input.files); // a file may have been put there before this script came
}

async function toggleRecording() {
  if (ui.record.ariaDisabled === "true") return;
  ui.record.ariaDisabled = "true";
  say(ui.status, "");
  if (recorder) {
    await recorder.stop();
    transcribe(recorder.job);
    openJob(recorder.job);
    recorder = undefined;
  } else
    recorder = await record(ui, { isLive: false, onEnded: toggleRecording }).catch((error) => void complain(error));
  Object.assign(ui.record, { ariaDisabled: "false", textContent: recorder ? "Stop and transcribe" : "Record" });
  ui.record.classList.toggle("ls-recording", Boolean(recorder));
  ui.level.hidden = !recorder;
}

/** @param {HTMLElement} root @param {Editor} editor */
function mountTools(root, editor) {
  const showSearch = mountSearch(ui, editor.sheet);
  const stepBack = () => (player.currentTime = Math.max(0, player.currentTime - STEP_BACK_SECONDS));
  const nextDoubtful = (isBackwards = false) =>
    say(ui.saving, editor.nextDoubtful(isBackwards) ? "" : "No doubtful words are left.");
  mountSpeakers(ui, editor.sheet);
  ui.playing.prepend(player);
  player.addEventListener(
    "unplayable",
    () => library.open?.state !== "failed" && say(ui.status, "The recording cannot be played", true),
  );
  ui.speed.value = recall("speed") ?? "1";
  ui.speed.onchange = () =>
    remember("speed", String((player.defaultPlaybackRate = player.playbackRate = Number(ui.speed.value))));
  ui.speed.dispatchEvent(new Event("change"));
  ui.back.onclick = stepBack;
  ui.undo.onclick = () => editor.travel("undo");
  ui.redo.onclick = () => editor.travel("redo");
  ui.doubtful.onclick = () => nextDoubtful();
  ui.openSearch.onclick = () => showSearch();
  /** @type {Record<string, (isShifted: boolean) => unknown>} */
  const keys = {
    escape: playOrPause,
    f2: stepBack,
    f4: nextDoubtful,
    "ctrl+f": () => showSearch(true),
    "ctrl+z": (isShifted) => editor.travel(isShifted ? "redo" : "undo"),
    "ctrl+y": () => editor.travel("redo"),
  };
  addEventListener("keydown", (event) => {
    const name = `${event.ctrlKey || event.metaKey ? "ctrl+" : ""}${event.key?.toLowerCase()}`;
    const isFieldsOwn =
      /^ctrl\+[zy]$/.test(name) && event.target instanceof Element && event.target.matches("input, textarea");
    if (
      !keys[name] ||
      !root.offsetWidth ||
      !library.open ||
      ui.result.inert ||
      event.altKey ||
      event.isComposing ||
      isFieldsOwn
    )
      return;
    event.preventDefault();
    keys[name](event.shiftKey);
  });
}

/** @param {Job | undefined} job */
function draw(job) {
  say(ui.storage, library.problem, true);
  ui.result.hidden = !job || (job.state === "failed" && !job.rate && !job.paragraphs.length);
  if (!job) return;
  ui.result.inert = isElsewhere(job);
  const language = languageOf(job.paragraphs);
  const facts = [
    job.duration && clock(job.duration),
    language && new Intl.DisplayNames("en", { type: "language" }).of(language),
  ];
  say(ui.name, job.name);
  say(ui.facts, [...facts, job.settings.model].filter(Boolean).join(" · "));
  ui.sheet.dataset.empty = isBusy(job)
    ? "The text appears here as it is decoded."
    : job.state === "done"
      ? "No speech was found."
      : "There is no text yet.";
  for (const way of /** @type {const} */ (["undo", "redo"])) ui[way].ariaDisabled = String(!historyOf(job)[way].length);
  if (ui.warnings.textContent !== job.warnings.join(""))
    ui.warnings.replaceChildren(...job.warnings.map((text) => make("li", {}, text)));
}
