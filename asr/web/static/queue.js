// Sends jobs to the server, one after another, and knows how far each has come.

import { reasonOf } from "./dom.js";
import { change, grow } from "./edits.js";
import { addAudio, addJob, fileOf, library, notify, openJob, update } from "./library.js";
import { runTask } from "./server.js";
import { modelOf, noteDownloaded, pendingDownload, settings } from "./settings.js";
import { asJson, bySpeaker } from "./words.js";

/** @typedef {{job: Job, transcribes: boolean, speakers: string, abort: AbortController, doing: string, share?: number}} Turn */
/** @type {Turn[]} */
const turns = [];

export const turnOf = (/** @type {Job} */ job) => turns.find((turn) => turn.job === job);

/** The first is opened, unless its user is in the middle of another's. @param {File[]} files */
export function addFiles(files) {
  const wasIdle = !turns.length;
  const jobs = files.map((file) => {
    const job = addJob({ name: file.name, state: "waiting", settings: settings() });
    addAudio(job, file);
    transcribe(job);
    return job;
  });
  if (wasIdle && jobs.length) openJob(jobs[0]);
  return jobs;
}

/** From where it had come to, with the present settings. @param {Job} job */
export function transcribe(job) {
  job.settings = settings();
  enqueue(job, true, job.settings.speakers);
}

/** @param {Job} job @param {string} count */
export const findSpeakers = (job, count) => enqueue(job, false, count);

/** @param {Job} job */
export function cancel(job) {
  const turn = turnOf(job);
  turn?.abort.abort();
  if (!turn || turn === turns[0]) return;
  turns.splice(turns.indexOf(turn), 1);
  update(job, { state: turn.transcribes ? "stopped" : "done" });
}

/** @param {Job} job @param {boolean} transcribes @param {string} speakers */
async function enqueue(job, transcribes, speakers) {
  if (turnOf(job)) return;
  turns.push({
    job,
    transcribes: transcribes || job.state !== "done",
    speakers,
    abort: new AbortController(),
    doing: "Waiting",
  });
  update(job, { state: "waiting", problem: "" });
  if (turns.length > 1) return;
  while (turns.length) {
    const outcome = await run(turns[0]);
    update(turns.splice(0, 1)[0].job, outcome);
  }
}

/** @param {Turn} turn @returns {Promise<Partial<Job>>} */
async function run(turn) {
  const { job, abort } = turn;
  try {
    turn.doing = pendingDownload(job.settings.model) ?? "Sending";
    update(job, { state: "working" });
    const file = await fileOf(job);
    if (turn.transcribes) {
      const { duration, warnings } = await runTask(
        "transcribe",
        { ...job.settings, start: job.reached, file },
        abort.signal,
        reporter(turn),
      );
      update(job, { duration, warnings, reached: duration });
      turn.transcribes = false;
    }
    if (turn.speakers && job.paragraphs.length && library.jobs.includes(job)) {
      Object.assign(turn, { doing: "Finding the speakers", share: undefined });
      notify();
      const fields = { model: modelOf(job), speakers: turn.speakers, transcript: asJson(job), file };
      const found = await runTask("speakers", fields, abort.signal);
      job.warnings = [...new Set([...job.warnings, ...found.warnings])];
      change(job, bySpeaker(job.paragraphs, found.turns));
    }
    return { state: "done" };
  } catch (error) {
    const problem = abort.signal.aborted ? "" : reasonOf(error);
    return { state: !turn.transcribes ? "done" : problem ? "failed" : "stopped", problem };
  }
}

/** @param {Turn} turn */
function reporter(turn) {
  const skipped = turn.job.reached;
  let [began, last] = [performance.now(), { done: 0, endsAt: 0 }];
  return (/** @type {Progress} */ { waiting, done, total, segments }) => {
    const now = performance.now();
    if (waiting || done <= skipped) began = waiting || skipped ? now : began;
    else if (total && done > last.done)
      last = { done, endsAt: now + ((now - began) * (total - done)) / (done - skipped) };
    turn.job.duration = total ?? Math.max(done, turn.job.duration);
    turn.share = total && !waiting ? Math.min(1, done / total) : undefined;
    const share = turn.share === undefined ? "" : `, ${Math.floor(100 * turn.share)}%`;
    turn.doing = waiting
      ? "Waiting for the server"
      : (!done && pendingDownload(turn.job.settings.model)) ||
        `Transcribing${share}${last.done ? timeLeft((last.endsAt - now) / 1000) : ""}`;
    if (done) noteDownloaded(turn.job.settings.model);
    grow(turn.job, segments);
    notify();
  };
}

/** @param {number} seconds */
function timeLeft(seconds) {
  return `, about ${seconds > 90 ? `${Math.round(seconds / 60)} min` : `${5 * Math.max(1, Math.round(seconds / 5))} s`} left`;
}
