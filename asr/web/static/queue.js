// Sends jobs to the server, one after another, and knows how far each has come.

import { clock, reasonOf } from "./dom.js";
import { change, complete, grow } from "./edits.js";
import { addAudio, addJob, fileOf, library, notify, openJob, orphans, update, watch } from "./library.js";
import { Unreachable, runTask, serverIsBack } from "./server.js";
import { modelOf, noteDownloaded, pendingDownload, settings, settingsAreKnown } from "./settings.js";
import { bySpeaker } from "./turns.js";
import { CONTEXT_SECONDS, asJson } from "./words.js";

const MAX_TRIES = 3; // that get no further, since it may be this file that brings the server down
const LEAST_FOR_ESTIMATE = 5; // seconds of audio

/** @typedef {{job: Job, abort: AbortController, doing: string, share?: number}} Turn */
/** @type {Turn[]} */
const turns = [];

export const turnOf = (/** @type {Job} */ job) => turns.find((turn) => turn.job === job);

watch(() => {
  for (const [job, state] of orphans) {
    orphans.delete(job);
    if (state === "recording")
      warn(job, [`The page was closed during this recording, so it ends at ${clock(job.duration)}.`]);
    transcribe(job, job.settings);
  }
});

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

/** From where it had come to. Then its speakers are found, if the settings ask for them. @param {Job} job */
export async function transcribe(job, chosen = settings()) {
  if (turnOf(job)) return;
  turns.push({ job, abort: new AbortController(), doing: "Waiting" });
  update(job, { state: "waiting", problem: "", settings: chosen });
  if (turns.length > 1) return;
  while (turns.length) {
    const problem = await run(turns[0]);
    const [{ job }] = turns.splice(0, 1);
    update(job, { state: job.isWhole ? "done" : problem ? "failed" : "stopped", problem });
    const isShowingFailure = library.open?.state === "failed" && !library.open.paragraphs.length;
    if (isShowingFailure && job.isWhole && library.jobs.includes(job)) openJob(job);
  }
}

/** @param {Job} job @param {string} speakers */
export const findSpeakers = (job, speakers) => transcribe(job, { ...job.settings, speakers });

/** @param {Job} job @param {string[]} warnings */
const warn = (job, warnings) => (job.warnings = [...new Set([...job.warnings, ...warnings])]);

/** @param {Job} job */
export function cancel(job) {
  const turn = turnOf(job);
  turn?.abort.abort();
  if (!turn || turn === turns[0]) return;
  turns.splice(turns.indexOf(turn), 1);
  update(job, { state: job.isWhole ? "done" : "stopped" });
}

/** Returns what went wrong. It waits for a server that is away. @param {Turn} turn */
async function run(turn) {
  const { job, abort } = turn;
  await settingsAreKnown;
  for (let tries = 1; ; tries++) {
    const { reached } = job;
    try {
      job.settings.model = modelOf(job);
      update(job, { state: "working" });
      if (!job.isWhole) await transcribeRest(turn);
      if (job.settings.speakers && job.paragraphs.length && library.jobs.includes(job)) await labelSpeakers(turn);
      return "";
    } catch (error) {
      if (job.reached > reached) tries = 0;
      if (abort.signal.aborted) return "";
      if (!(error instanceof Unreachable) || tries === MAX_TRIES) return reasonOf(error);
      report(turn, "The server cannot be reached. Waiting for it");
      await serverIsBack(abort.signal);
    }
  }
}

/** @param {Turn} turn */
async function transcribeRest(turn) {
  const { job } = turn;
  const [start, earlier] = [Math.max(0, job.reached - CONTEXT_SECONDS), job.warnings];
  const fields = { ...job.settings, start, known: JSON.stringify(job.lastWords), file: await fileOf(job) };
  const watcher = {
    ...sending(turn, pendingDownload(job.settings.model) ?? "Starting"),
    onProgress: reporter(turn, start),
  };
  const { duration, language, segments, warnings } = await runTask("transcribe", fields, watcher);
  grow(job, segments);
  job.warnings = earlier; // the last ones say it again, with neighbouring gaps joined
  complete(job, language, { duration, reached: duration, warnings: warn(job, warnings) });
}

/** @param {Turn} turn */
async function labelSpeakers(turn) {
  const { job } = turn;
  const { model, speakers } = job.settings;
  const fields = { model, speakers, transcript: asJson({ ...job, warnings: [] }), file: await fileOf(job) };
  const found = await runTask("speakers", fields, sending(turn, "Finding the speakers"));
  warn(job, found.warnings);
  change(job, bySpeaker(job.paragraphs, found.turns));
}

/** @param {Turn} turn @param {string} doing @param {number} [share] */
function report(turn, doing, share) {
  Object.assign(turn, {
    doing: share === undefined ? doing : doing.replace("%", `${Math.floor(100 * share)}%`),
    share,
  });
  notify();
}

/** @param {Turn} turn @param {string} next what goes on once the file is sent */
function sending(turn, next) {
  const onSent = (/** @type {number} */ share) => (share < 1 ? report(turn, "Sending, %", share) : report(turn, next));
  onSent(0);
  return { signal: turn.abort.signal, onSent };
}

/** @param {Turn} turn @param {number} skipped seconds at the start, which take no time */
function reporter(turn, skipped) {
  const { job } = turn;
  let [began, last] = [0, { done: skipped + LEAST_FOR_ESTIMATE, endsAt: 0 }];
  return (/** @type {Progress} */ { waiting, done, total, segments, warnings }) => {
    const now = performance.now();
    if (waiting || !began) began = now;
    if (total && done > last.done) last = { done, endsAt: now + ((now - began) * (total - done)) / (done - skipped) };
    job.duration = total ?? Math.max(done, job.duration);
    if (done) noteDownloaded(job.settings.model);
    warn(job, warnings);
    grow(job, segments);
    const stage = waiting ? "Waiting for the server" : pendingDownload(job.settings.model);
    if (stage || !total) return report(turn, stage ?? "Transcribing");
    const left = last.endsAt ? timeLeft((last.endsAt - now) / 1000) : "";
    report(turn, `Transcribing, %${left}`, Math.min(1, Math.max(done, job.reached) / total));
  };
}

/** @param {number} seconds */
function timeLeft(seconds) {
  return `, about ${seconds > 90 ? `${Math.round(seconds / 60)} min` : `${5 * Math.max(1, Math.round(seconds / 5))} s`} left`;
}
