// Downloads. Each is made when it is asked for, from the text as it then stands.

import { make, reasonOf, say } from "./dom.js";
import { fileOf } from "./library.js";
import { fetchFile } from "./server.js";
import { asJson, speakersOf, textOf, verbatim } from "./words.js";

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
      say(status, "Preparing the download…");
      const problem = job && (await download(job, name, signal).catch(reasonOf));
      if (!signal.aborted) say(status, problem ?? "", true);
    };
    return button;
  });
  node.append(make("span", {}, "Download"), ...buttons);
  return (/** @type {Job | undefined} */ shown) => {
    job = shown;
    const paragraphs = shown?.paragraphs ?? [];
    for (const button of buttons) {
      button.hidden = button.name !== "audio" && !(button.name === "rttm" ? speakersOf(paragraphs) : paragraphs).length;
    }
    node.hidden = !shown;
  };
}

/** @param {Job} job @param {string} format @param {AbortSignal} signal */
async function download(job, format, signal) {
  const stem = job.name.replace(/(.)\.[^.]*$/, "$1");
  if (format === "audio") return save(await fileOf(job), job.name);
  const fields = {
    format,
    name: job.name,
    transcript: asJson(format === "zip" ? verbatim(job) : job),
    ...(format === "zip" && { file: await fileOf(job) }),
  };
  const plain = new Blob(
    job.paragraphs.map(({ speaker, words }) => `${speaker ? `${speaker}: ` : ""}${textOf(words)}\n`),
  );
  const made = fetchFile("download", fields, format === "txt" ? AbortSignal.timeout(3000) : signal);
  // The text can be had with no server at all.
  save(
    await (format === "txt" ? made.catch(() => plain) : made),
    format === "zip" ? `${stem}-training.zip` : `${stem}.${format}`,
  );
}

/** @param {Blob} blob @param {string} name */
function save(blob, name) {
  const href = URL.createObjectURL(new Blob([blob], { type: "application/octet-stream" }));
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEPT_MILLISECONDS);
}
