// The list of everything that this browser keeps, each with its state.

import { clock, make, say } from "./dom.js";
import { library, openJob, removeJob, watch } from "./library.js";
import { cancel, transcribe, turnOf } from "./queue.js";
import { isElsewhere } from "./tabs.js";

const STATES = {
  recording: "Recording",
  waiting: "Waiting",
  working: "Working",
  done: "Done",
  stopped: "Not finished",
  failed: "Failed",
};

/** @param {HTMLElement} list */
export function mountJobList(list) {
  /** @type {Map<Job, ReturnType<typeof rowOf>>} */
  const rows = new Map();
  watch(() => {
    for (const [job, { node }] of rows) if (!library.jobs.includes(job) && rows.delete(job)) node.remove();
    for (const job of library.jobs.toReversed()) {
      const row = rows.get(job) ?? rowOf(job);
      if (!rows.has(job)) list.prepend(row.node);
      rows.set(job, row);
      row.draw();
    }
  });
}

/** @param {Job} job */
function rowOf(job) {
  const button = (/** @type {string} */ text, /** @type {() => void} */ onclick) =>
    make("button", { className: "ls-button", onclick }, text);
  const name = make("button", { className: "ls-name", dir: "auto", onclick: () => openJob(job) }, job.name);
  const [state, progress] = [make("span", { className: "ls-note" }), make("progress", { ariaLabel: "Progress" })];
  const [stop, resume] = [button("Cancel", () => cancel(job)), button("Continue", () => transcribe(job))];
  const remove = button("Delete", () => {
    if (!confirm(`Delete ${job.name} and its transcript from this browser?`)) return;
    cancel(job);
    removeJob(job);
  });
  const node = make("li", {}, make("div", {}, name, state), progress, stop, resume, remove);
  const created = new Date(job.created).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

  function draw() {
    const turn = turnOf(job);
    const facts = [
      isElsewhere(job) ? "In use in another tab" : STATES[job.state],
      job.duration && clock(job.duration),
      job.settings.model,
      created,
    ];
    say(state, turn ? `${turn.doing}…` : job.problem || facts.filter(Boolean).join(" · "), !turn && job.problem !== "");
    if (turn?.share === undefined) progress.removeAttribute("value");
    else progress.value = turn.share;
    progress.hidden = job.state !== "working";
    stop.hidden = !turn;
    say(resume, job.state === "failed" && !job.reached ? "Try again" : "Continue");
    resume.hidden = isElsewhere(job) || !["stopped", "failed"].includes(job.state);
    remove.hidden = isElsewhere(job) || job.state === "recording";
    name.ariaCurrent = String(job === library.open);
  }
  return { node, draw };
}
