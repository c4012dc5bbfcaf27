// The Files tab: bringing recordings in, and the tools around the open transcript.

import { clock, listTexts, once, partsOf, say } from "./dom.js";
import { extentOf, mountDownloads } from "./downloads.js";
import { Editor } from "./editor.js";
import { historyOf } from "./edits.js";
import { refusals, take } from "./intake.js";
import { modelsOf, mountJobList } from "./joblist.js";
import { fileOf, isBusy, library, openJob, watch } from "./library.js";
import { playOrPause, player } from "./player.js";
import { addFiles, transcribe } from "./queue.js";
import { record } from "./recorder.js";
import { mountSearch } from "./search.js";
import { complain, sampleFile } from "./server.js";
import { mountSpeakers } from "./speakers.js";
import { recall, remember } from "./storage.js";
import { isElsewhere } from "./tabs.js";
import { languageOf } from "./words.js";

const STEP_BACK_SECONDS = 3;

/** @type {Parts<"input" | "find" | "replacement" | "whole" | "matchCase", "speed" | "speakerCount">} */
let ui;
/** @type {Awaited<ReturnType<typeof record>> | undefined} */
let recorder;

const fail = (/** @type {unknown} */ error) => void complain(ui.status, error);

/** @param {HTMLElement} root @param {{upload_megabytes: number}} limits */
export function mount(root, limits) {
  ui = partsOf(root);
  mountIntake(limits.upload_megabytes);
  mountJobList(ui.jobs, ui.allJobs);
  mountTools(root, new Editor(ui.sheet));
  const offer = mountDownloads(ui.downloads, ui.saving);
  watch(() => (draw(library.open), offer(library.open)));
  root.dataset.ready = "";
}

/** @param {number} megabytes */
function mountIntake(megabytes) {
  /** @param {Iterable<File> | null} files */
  function bring(files) {
    say(ui.status, "");
    take([...(files ?? [])], megabytes);
    ui.input.value = "";
  }

  ui.hint.textContent = `or drop audio or video here, each up to ${megabytes.toLocaleString("en")}\u00a0MB`;
  ui.choose.onclick = () => ui.input.click();
  ui.input.onchange = () => bring(ui.input.files);
  ui.sample.onclick = () => sampleFile().then((file) => bring([file]), fail);
  ui.record.onclick = once(toggleRecording);
  // As a job of its own, so that the corrected one stays.
  ui.again.onclick = () => library.open && fileOf(library.open).then((file) => openJob(addFiles([file])[0]), fail);
  if (ui.input.files?.length) bring(ui.input.files); // it was put there before this script came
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
  } else recorder = await record(ui, { isLive: false, onEnded: toggleRecording }).catch(fail);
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
  const accept = () => (editor.accept(), nextDoubtful());
  mountSpeakers(ui, editor.sheet);
  ui.playing.prepend(player);
  player.addEventListener(
    "unplayable",
    () => library.open?.state !== "failed" && say(ui.unplayable, "The recording cannot be played", true),
  );
  for (const name of ["emptied", "loadedmetadata"]) player.addEventListener(name, () => say(ui.unplayable, ""));
  ui.speed.value = recall("speed") ?? "1";
  ui.speed.onchange = () =>
    remember("speed", String((player.defaultPlaybackRate = player.playbackRate = Number(ui.speed.value))));
  ui.speed.dispatchEvent(new Event("change"));
  ui.back.onclick = stepBack;
  ui.undo.onclick = () => editor.travel("undo");
  ui.redo.onclick = () => editor.travel("redo");
  ui.doubtful.onclick = () => nextDoubtful();
  ui.accept.onclick = accept;
  ui.openSearch.onclick = () => showSearch();
  /** @type {Record<string, (isShifted: boolean) => unknown>} */
  const keys = {
    escape: playOrPause,
    f2: stepBack,
    f4: nextDoubtful,
    "ctrl+enter": accept,
    "ctrl+f": () => showSearch(true),
    "ctrl+z": (isShifted) => editor.travel(isShifted ? "redo" : "undo"),
    "ctrl+y": () => editor.travel("redo"),
  };
  addEventListener("keydown", (event) => {
    // On a layout without Latin letters, a key counts by its place.
    const key = /^[ -~]+$/.test(event.key ?? "") ? event.key : event.code?.replace("Key", "");
    const name = `${event.ctrlKey || event.metaKey ? "ctrl+" : ""}${key?.toLowerCase()}`;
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
  say(ui.refusals, refusals, true);
  say(ui.storage, library.problem, true);
  ui.result.hidden = !job || (job.state === "failed" && !job.rate && !job.paragraphs.length);
  if (!job) return;
  ui.result.inert = isElsewhere(job);
  const language = languageOf(job.paragraphs);
  const facts = [
    (job.paragraphs.length && extentOf(job)) || (job.duration && clock(job.duration)),
    language && new Intl.DisplayNames("en", { type: "language" }).of(language),
  ];
  say(ui.name, job.name);
  say(ui.facts, [...facts, modelsOf(job)].filter(Boolean).join(" · "));
  ui.sheet.dataset.empty = job.paragraphs.length
    ? ""
    : isBusy(job)
      ? "The text appears here as it is decoded."
      : job.state === "done"
        ? "No speech was found."
        : "There is no text yet.";
  for (const way of /** @type {const} */ (["undo", "redo"])) ui[way].ariaDisabled = String(!historyOf(job)[way].length);
  listTexts(ui.warnings, job.warnings);
}
