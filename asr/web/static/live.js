// The Live tab.

import { listTexts, once, openTab, partsOf, say } from "./dom.js";
import { mountDownloads } from "./downloads.js";
import { complete, grow } from "./edits.js";
import { library, loaded, notify, openJob, update, watch } from "./library.js";
import { Link } from "./link.js";
import { transcribe, turnOf } from "./queue.js";
import { record } from "./recorder.js";
import { complain, sampleFile } from "./server.js";
import { pendingDownload } from "./settings.js";
import { isElsewhere } from "./tabs.js";
import { TracePicture } from "./trace.js";
import { lineOf } from "./words.js";

const BEHIND = "Listening. The machine is behind, so words come in larger steps. No audio is lost.";
const LOST = "The server cannot be reached. The recording goes on, and the captions will catch up when it is back";
const GOING_ON = "The recording is kept, and the rest of it is being transcribed";
const UNFINISHED = "The recording is kept, and Continue under Files transcribes the rest";

/** @type {Parts} */
let ui;
/** @type {Job | undefined} the one whose captions are shown */
let shown;
/** @type {{state: "starting" | "listening" | "stopping" | "finishing", stop(): void, abandon(): void} | undefined} */
let session;
let [follows, isQueued] = [true, false]; // the second, once the queue has worked on the one that is shown
/** @type {TracePicture} */
let picture;

/** @param {HTMLElement} root */
export async function mount(root) {
  ui = partsOf(root);
  picture = new TracePicture(ui.trace, /** @type {HTMLCanvasElement} */ (ui.canvas));
  ui.toggle.onclick = once(() => (session?.state === "listening" ? session.stop() : start()));
  ui.sample.onclick = () => start(sampleFile);
  ui.toFiles.onclick = () => (shown && openJob(shown), openTab("Files"));
  // A hidden sheet has no size, which says nothing of where its reader wants to be.
  ui.sheet.onscroll = () =>
    void (ui.sheet.clientHeight && (follows = ui.sheet.scrollHeight - ui.sheet.scrollTop - ui.sheet.clientHeight < 40));
  new ResizeObserver(scrollToEnd).observe(ui.sheet);
  const offer = mountDownloads(ui.downloads, ui.saving);
  await loaded;
  shown = library.jobs.find(({ isLive }) => isLive);
  watch(() => {
    if (shown && !library.jobs.includes(shown)) shown = undefined;
    drawCaptions(shown?.paragraphs ?? []);
    listTexts(ui.warnings, shown?.warnings ?? []);
    if (!session) showRest();
    offer(shown?.state === "recording" ? undefined : shown);
    ui.kept.hidden = !library.jobs.length;
    say(ui.storage, library.problem, true);
  });
  root.dataset.ready = "";
}

/** @param {() => Promise<Blob>} [source] in place of the microphone */
async function start(source) {
  if (session && session.state !== "finishing") return;
  const isCutIn = session !== undefined;
  session?.abandon();
  const own = (session = { state: /** @type {NonNullable<typeof session>["state"]} */ ("starting"), stop, abandon });
  /** @type {Link | undefined} */
  let link;
  let [failure, status] = ["", "Listening. The model is getting ready…"];
  show(source ? "Starting…" : "Waiting for the microphone…");
  /** @type {Awaited<ReturnType<typeof record>>} */
  let recorder;
  try {
    recorder = await record(ui, {
      isLive: true,
      file: await source?.(),
      onChunk: (samples) => link?.push(samples),
      onEnded: stop,
    });
  } catch (error) {
    end("");
    return complain(ui.status, error);
  }
  const { job } = recorder;
  [shown, follows, isQueued, own.state] = [job, true, false, "listening"];
  status = pendingDownload(job.settings.model)?.concat(". The recording has begun.") ?? status;
  show(status);
  picture.clear();
  say(ui.notice, isCutIn ? "The recording before this one is finished under Files." : "");
  notify();
  link = new Link(job.settings, recorder.rate, {
    onWords(words, tentative, isBehind) {
      status = isBehind ? BEHIND : "Listening.";
      ui.tentative.textContent = tentative;
      grow(job, [{ language: null, words }]);
      scrollToEnd();
    },
    onWarnings: (warnings) => (job.warnings = warnings),
    onTrace: (trace) => picture.add(trace),
    onNotice: (notice) => say(ui.notice, notice.replace(/^t(.*)/, "T$1.")),
    onLink(isLost) {
      if (own.state === "listening") show(isLost ? LOST : status, isLost);
      else if (own.state === "finishing" && isLost) abandon();
    },
    onOver({ error, language = null }) {
      if (!error && own.state === "finishing") {
        complete(job, language, { state: "done", reached: job.duration });
        return end(job.paragraphs.length ? "Stopped." : "Stopped. No speech was heard.");
      }
      failure = `There are no more captions: ${error}`;
      if (own.state === "finishing") abandon();
      else show(`${failure}. The recording goes on, and is kept`, true);
    },
  });

  async function stop() {
    if (own.state !== "listening") return;
    own.state = "stopping";
    show("Finishing…");
    await recorder.stop();
    if (failure || link?.isLost) return abandon();
    own.state = "finishing";
    update(job, { state: "working" });
    show("Finishing…");
    link?.finish();
  }

  /** The queue does the rest. */
  function abandon() {
    link?.close();
    end("");
    transcribe(job, { ...job.settings, speakers: "" });
  }
}

/** What becomes of a recording whose stream did not reach its end. */
function showRest() {
  const turn = shown && turnOf(shown);
  if (shown && !shown.isWhole && turn) ((isQueued = true), show(`${GOING_ON}. ${turn.doing}…`));
  else if (shown && !shown.isWhole && !isElsewhere(shown))
    ((isQueued = true), show(`${shown.problem || "The transcript is not finished"}. ${UNFINISHED}`, true));
  else if (isQueued) ((isQueued = false), show(shown ? "The transcript is complete." : ""));
}

/** @param {string} status */
function end(status) {
  session = undefined;
  ui.tentative.textContent = "";
  show(status);
}

/** @param {string} status */
function show(status, isProblem = false) {
  const state = session?.state;
  const isChanging = state === "starting" || state === "stopping";
  say(ui.toggle, state === "listening" || state === "stopping" ? "Stop" : "Start");
  ui.toggle.classList.toggle("ls-recording", state === "listening");
  ui.toggle.ariaDisabled = String(isChanging); // a disabled button would lose the focus
  ui.sample.ariaDisabled = String(isChanging || state === "listening");
  say(ui.status, status, isProblem);
}

/** New words are appended, so that a screen reader says only those. @param {readonly Paragraph[]} paragraphs */
function drawCaptions(paragraphs) {
  const [text, old] = [paragraphs.map(lineOf).join("\n"), ui.committed.textContent ?? ""];
  if (!text.startsWith(old)) ui.committed.textContent = text;
  else if (text !== old) ui.committed.append(text.slice(old.length));
  ui.sheet.classList.toggle("ls-begun", text !== "" || session !== undefined);
}

function scrollToEnd() {
  if (follows) ui.sheet.scrollTop = ui.sheet.scrollHeight;
}
