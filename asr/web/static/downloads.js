// Downloads. Each is made when it is asked for, from the text as it then stands.

import { clock, make, reasonOf, say } from "./dom.js";
import { fileOf } from "./library.js";
import { hasRough, timeAll } from "./retiming.js";
import { complain, fetchFile } from "./server.js";
import { asJson, directionOf, lineOf, speakersOf, verbatim } from "./words.js";

const FORMATS = {
  docx: "Word",
  txt: "TXT",
  srt: "SRT",
  vtt: "VTT",
  md: "Markdown",
  html: "HTML",
  json: "JSON",
  tsv: "TSV",
  ctm: "CTM",
  rttm: "RTTM",
  zip: "Training data",
  audio: "Recording",
};
const RIGHT_TO_LEFT_MARK = "\u200f"; // a viewer takes a line's direction from its first letter
const KEPT_MILLISECONDS = 60_000; // for the browser to start saving

/** Returns what shows them for a job. @param {HTMLElement} node @param {HTMLElement} status */
export function mountDownloads(node, status) {
  /** @type {Job | undefined} */
  let job;
  const buttons = Object.entries(FORMATS).map(([name, text]) => {
    const button = make("button", { className: "ls-button", name }, text);
    let running = new AbortController();
    button.onclick = async () => {
      running.abort(); // one that hangs on a silent network
      const { signal } = (running = new AbortController());
      say(status, job?.paragraphs.some(hasRough) ? "Timing the words that you typed…" : "Preparing the download…");
      try {
        if (job) await download(job, name, signal);
        if (!signal.aborted) say(status, "");
      } catch (error) {
        if (!signal.aborted) complain(status, error);
      }
    };
    return button;
  });
  node.append(make("span", {}, "Download"), ...buttons);
  return (/** @type {Job | undefined} */ shown) => {
    if (job !== (job = shown)) say(status, "");
    const paragraphs = shown?.paragraphs ?? [];
    for (const button of buttons) {
      button.hidden = button.name !== "audio" && !(button.name === "rttm" ? speakersOf(paragraphs) : paragraphs).length;
    }
    node.hidden = !shown;
  };
}

/** How far it goes, if that is not to the end. @param {Job} job */
export const extentOf = ({ isWhole, reached, duration }) =>
  isWhole ? "" : `transcribed only up to ${clock(reached)}${duration > reached ? ` of ${clock(duration)}` : ""}`;

/** @param {Job} job @param {string} format @param {AbortSignal} signal */
async function download(job, format, signal) {
  if (format === "audio") return save(await fileOf(job), job.name);
  const failure = format === "txt" ? "" : await timeAll(job, signal).catch(reasonOf);
  const outcome = format === "zip" ? "leave their paragraphs out" : "guess their times";
  if (
    failure &&
    !confirm(`Some words that you typed could not be timed. ${failure}.\n\nDownload anyway, and ${outcome}?`)
  )
    return;
  const notes = [!job.isWhole && `Unfinished: ${extentOf(job)}.`, failure && "The times of some words are guessed."];
  const note = notes.filter(Boolean).join(" ");
  const stem = job.name.replace(/(.)\.[^.]*$/, "$1") + (format === "zip" ? "-training" : "");
  const name = `${stem}${job.isWhole ? "" : ".partial"}.${format}`;
  if (format === "txt") return save(plainText(job, note), name);
  const sound = { ...job, paragraphs: job.paragraphs.filter((each) => !hasRough(each)) };
  /** @type {import("./server.js").Fields} */
  const content =
    format === "zip" ? { transcript: asJson(verbatim(sound)), file: await fileOf(job) } : { transcript: asJson(job) };
  save(await fetchFile("download", { format, name: job.name, note, ...content }, signal), name);
}

/** Made here, so that it can be had with no server at all. @param {Job} job @param {string} note */
function plainText({ paragraphs }, note) {
  const lines = paragraphs.flatMap((each) => {
    const line = `${each.speaker ? `${each.speaker}: ` : ""}${lineOf(each).trim()}`;
    return each.words.length ? (directionOf(each) === "rtl" ? RIGHT_TO_LEFT_MARK : "") + line : [];
  });
  return new Blob([[...lines, ...(note ? [`[${note}]`] : [])].join("\n\n"), "\n"]);
}

/** @param {Blob} blob @param {string} name */
function save(blob, name) {
  const href = URL.createObjectURL(new Blob([blob], { type: "application/octet-stream" }));
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEPT_MILLISECONDS);
}
