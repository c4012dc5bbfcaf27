// The player of the open job. It plays what the server decoded: a browser seeks up to a second astray in an MP3 of
// variable rate, and plays some videos in silence.

import { make } from "./dom.js";
import { fileOf, library, watch } from "./library.js";
import { Unreachable, fetchFile, serverIsBack } from "./server.js";
import { MODEL_RATE, stretchOf } from "./wav.js";

const EXACT_FORMATS = /\.(wav|flac)$/i; // these keep their full quality

export const player = make("audio", { controls: true, ariaLabel: "The recording" });

/** @type {{ job?: Job, abort: AbortController, decoded?: Promise<Blob> }} */
let current = { abort: new AbortController() };

watch(() => {
  const job = library.open?.state === "recording" ? undefined : library.open;
  if (job === current.job) return;
  current.abort.abort();
  current = { job, abort: new AbortController() };
  URL.revokeObjectURL(player.src);
  player.removeAttribute("src");
  player.load();
  if (job) loadWhenPossible(job, current.abort.signal);
});

/** @param {Job} job @param {AbortSignal} signal */
async function loadWhenPossible(job, signal) {
  try {
    await load(job);
  } catch (error) {
    if (signal.aborted) return;
    player.dispatchEvent(new Event("unplayable"));
    if (!(error instanceof Unreachable)) return;
    await serverIsBack(signal);
    if (!signal.aborted)
      decodedAudio(job).then(
        (blob) => use(job, blob),
        () => {},
      );
  }
}

/** @param {number} seconds */
export function playFrom(seconds) {
  player.currentTime = Math.max(0, seconds) + 0.001;
  player.play().catch(() => {}); // refused when it is paused again at once
}

export const playOrPause = () => (player.paused ? player.play().catch(() => {}) : player.pause());

/** As a WAV at the model's rate, from which a stretch can be sent without the rest. @param {Job} job */
export function decodedAudio(job) {
  const kept = job === current.job ? current : { abort: new AbortController(), decoded: undefined };
  kept.decoded ??= fileOf(job)
    .then(async (file) =>
      job.rate === MODEL_RATE ? file : stretchOf(await fetchFile("playable", { file }, kept.abort.signal)),
    )
    .catch((error) => {
      kept.decoded = undefined;
      throw error;
    });
  return kept.decoded;
}

/** @param {Job} job */
async function load(job) {
  use(job, await fileOf(job));
  const plays = await new Promise((resolve) => {
    player.onloadedmetadata = () => resolve(true);
    player.onerror = () => resolve(false);
  });
  if (job === current.job && !(plays && EXACT_FORMATS.test(job.name))) use(job, await decodedAudio(job));
}

/** @param {Job} job @param {Blob} blob */
function use(job, blob) {
  if (job !== current.job) return;
  const { currentTime, paused, src } = player;
  Object.assign(player, { src: URL.createObjectURL(blob), currentTime });
  URL.revokeObjectURL(src);
  if (!paused) playFrom(currentTime);
}
