// Records into a job of its own, which is stored second by second, and shows the level and the time.

import { capture } from "./capture.js";
import { clock, say } from "./dom.js";
import { addAudio, addJob, update } from "./library.js";
import { settings } from "./settings.js";

const METER_DECIBELS = 60;
const CHUNKS_IN_A_PART = 10; // a second, which is the most that a crash can take
const DEAD_MILLISECONDS = 2500; // of nothing but zeros; even a quiet room gives more
const UNPLUGGED = "The microphone was disconnected, so the recording has stopped. What was recorded is kept";
const DEAD = "No sound is coming from the microphone. It may be muted or unplugged";

/**
 * @param {Parts} ui with a `meter`, a `clock` and a `microphone` notice
 * @param {{isLive: boolean, file?: Blob, onChunk?: (samples: Int16Array) => void, onEnded: () => void}} how
 */
export async function record(ui, { isLive, file, onChunk, onEnded }) {
  /** @type {Int16Array<ArrayBuffer>[]} */
  const chunks = [];
  let [count, heardAt, isUnplugged] = [0, Infinity, false];

  /** @param {Int16Array<ArrayBuffer>} samples */
  function take(samples) {
    const power = samples.reduce((sum, sample) => sum + (sample / 32768) ** 2, 0) / samples.length;
    if (power) heardAt = performance.now();
    count += samples.length;
    if (chunks.push(samples) === CHUNKS_IN_A_PART) keep();
    showLevel(1 + (10 * Math.log10(power)) / METER_DECIBELS);
    ui.clock.textContent = clock(count / rate);
    onChunk?.(samples);
  }

  function keep() {
    addAudio(job, new Blob(chunks.splice(0)));
    update(job, { duration: count / rate });
  }

  /** @param {number} level from 0 to 1 */
  function showLevel(level) {
    const percent = Math.round(100 * Math.max(0, Math.min(1, level)));
    ui.meter.style.setProperty("--level", `${percent}%`);
    ui.meter.ariaValueNow = String(percent);
  }

  /** @param {string} problem */
  function showMicrophone(problem) {
    say(ui.microphone, problem, true);
    ui.meter.classList.toggle("ls-dead", problem !== "");
    if (problem) showLevel(0);
  }

  const { rate, stop } = await capture(take, () => ((isUnplugged = !file), onEnded()), file);
  const local = new Date(Date.now() - 60000 * new Date().getTimezoneOffset())
    .toISOString()
    .slice(0, 19)
    .replace(/[T:]/g, "-");
  const name = `${file ? "sample" : isLive ? "live" : "recording"}-${local}.wav`;
  const job = addJob({ name, state: "recording", settings: settings(), rate, isLive });
  heardAt = performance.now();
  showMicrophone("");
  addEventListener("beforeunload", keep);
  const watching = setInterval(
    () => showMicrophone(!file && performance.now() - heardAt > DEAD_MILLISECONDS ? DEAD : ""),
    500,
  );
  return {
    job,
    rate,
    /** Its job stays busy, for the caller to go on with. */
    async stop() {
      clearInterval(watching);
      removeEventListener("beforeunload", keep);
      await stop();
      keep();
      showLevel(0);
      showMicrophone(isUnplugged ? UNPLUGGED : "");
    },
  };
}
