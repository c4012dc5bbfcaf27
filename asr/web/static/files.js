// The Files tab. The recording stays in the page, and goes along with each request.

import { Capture } from "./capture.js";
import { clock, make, offerDownloads, partsOf, runTask, sampleFile, say, settings, unsaved } from "./common.js";
import { player, show, shown } from "./shown.js";
import { TranscriptView } from "./transcript.js";

let ui, view, uploadMegabytes, running, capture;

export function mount(root, props) {
  ui = partsOf(root);
  view = new TranscriptView(ui.sheet, player);
  ui.name.after(player);
  uploadMegabytes = props.upload_megabytes;
  ui.hint.textContent = `or drop audio or video here, up to ${uploadMegabytes.toLocaleString("en")}\u00a0MB`;
  ui.choose.onclick = () => ui.input.click();
  ui.input.onchange = () => {
    open(ui.input.files[0]);
    ui.input.value = "";
  };
  root.ondragover = (event) => event.preventDefault();
  root.ondrop = (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    open(event.dataTransfer.files[0]);
  };
  ui.sample.onclick = () => sampleFile().then(open, (error) => say(ui.status, error.message, true));
  ui.record.onclick = record;
  ui.cancel.onclick = () => running?.abort();
  ui.again.onclick = () => open(shown.file);
  ui.edit.onclick = () => setEditing(true);
  ui.editor.oninput = () => unsaved.add("files");
  ui.downloads.onclick = ({ target }) => {
    if (target.download && !capture) unsaved.delete("files");
  };
  ui.discard.onclick = () => setEditing(false);
  ui.retime.onclick = () => run("retime", "Timing", shown.file, { text: ui.editor.value });
  shown.addEventListener("unplayable", () => say(ui.status, "This browser cannot play the recording", true));
  shown.addEventListener("change", render);
  if (shown.file) render();
  ui.input.onchange(); // a file may have been put there before this script came
  root.dataset.ready = "";
}

async function open(file) {
  if (!file) return;
  if (file.size > uploadMegabytes * 2 ** 20) {
    return say(ui.status, `${file.name}: larger than the limit of ${uploadMegabytes} MB`, true);
  }
  await run("transcribe", "Transcribing", file);
}

async function record() {
  if (ui.record.ariaDisabled === "true") return;
  ui.record.ariaDisabled = true;
  try {
    if (capture) {
      await capture.stop();
      const file = new File([capture.wav()], "recording.wav", { type: "audio/wav" });
      show(file, null, settings()); // it exists nowhere else, so it is kept even if transcribing fails
      capture = null;
      open(file);
    } else {
      const starting = new Capture();
      await starting.start(() => say(ui.status, `Recording, ${clock(starting.samples / starting.rate)}`), record);
      capture = starting;
      unsaved.add("files");
    }
  } catch (error) {
    say(ui.status, error.message, true);
  }
  Object.assign(ui.record, { ariaDisabled: false, textContent: capture ? "Stop and transcribe" : "Record" });
  ui.record.classList.toggle("ls-recording", Boolean(capture));
}

async function run(route, verb, file, fields = {}) {
  running?.abort();
  const controller = (running = new AbortController());
  const chosen = settings();
  const report = ({ waiting, done, total }) => {
    if (total && done) ui.progress.value = done / total;
    const share = !done ? "" : total ? ` ${Math.min(100, Math.floor((100 * done) / total))}%` : ` ${clock(done)}`;
    say(ui.status, waiting ? "Waiting for its turn…" : `${verb} ${file.name}…${share}`);
  };
  ui.progress.removeAttribute("value");
  ui.working.hidden = false;
  say(ui.status, `Sending ${file.name}…`);
  try {
    show(file, await runTask(route, { ...chosen, ...fields, file }, controller.signal, report), chosen);
    say(ui.status, "");
  } catch (error) {
    const { aborted } = controller.signal;
    if (running === controller) say(ui.status, aborted ? "Cancelled." : error.message, !aborted);
  }
  if (running === controller) ui.working.hidden = true;
}

function render() {
  const { file, result } = shown;
  const language = result?.language && new Intl.DisplayNames("en", { type: "language" }).of(result.language);
  const facts = result ? [clock(result.duration), language, shown.settings.model].filter(Boolean) : [];
  ui.name.replaceChildren(file.name, make("span", { className: "ls-note", textContent: facts.join(" · ") }));
  ui.result.hidden = false;
  view.show(result?.segments ?? []);
  setEditing(false);
  ui.sheet.hidden = !result;
  ui.findings.replaceChildren(
    ...(result?.warnings ?? []).map((textContent) => make("li", { textContent })),
    ...(result?.disagreements ?? []).map(({ start, text }) =>
      make("li", {}, make("button", { textContent: clock(start), onclick: () => view.play(start) }), text),
    ),
  );
  const recording = file.name === "recording.wav" ? { wav: file } : {};
  offerDownloads(ui.downloads, file.name.replace(/(.)\.[^.]*$/, "$1"), { ...result?.files, ...recording });
}

function setEditing(isEditing) {
  const hadFocus = [ui.retime, ui.discard].includes(document.activeElement);
  for (const node of [ui.editor, ui.retime, ui.discard]) node.hidden = !isEditing;
  for (const node of [ui.sheet, ui.edit, ui.again, ui.legend]) node.hidden = isEditing;
  if (isEditing) ui.editor.value = shown.result?.files.txt ?? "";
  if (isEditing || hadFocus) (isEditing ? ui.editor : ui.edit).focus();
}
