// The list of everything that this browser keeps, each with its state.

import { clock, make, once, say } from "./dom.js";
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

const SHORT_LIST = 3; // of the newest, beside all that need attention

/** @param {HTMLElement} list @param {HTMLElement} toggle */
export function mountJobList(list, toggle) {
  /** @type {Map<Job, ReturnType<typeof rowOf>>} */
  const rows = new Map();
  let showsAll = false;
  function draw() {
    for (const [job, { node }] of rows) if (!library.jobs.includes(job) && rows.delete(job)) node.remove();
    let spare = 0;
    for (const [index, job] of [...library.jobs.entries()].reverse()) {
      const row = rows.get(job) ?? rowOf(job);
      if (!rows.has(job)) list.prepend(row.node);
      rows.set(job, row);
      const hasNews = job.problem !== "" && row.hasRun();
      const isWanted = index < SHORT_LIST || job === library.open || job.state === "working" || hasNews;
      spare += Number(!isWanted);
      row.node.hidden = !isWanted && !showsAll;
      row.draw();
    }
    const waiting = library.jobs.filter(({ state }) => state === "waiting").length;
    toggle.hidden = !spare;
    say(
      toggle,
      showsAll ? "Show fewer" : `Show all ${library.jobs.length}${waiting ? `, of which ${waiting} wait` : ""}`,
    );
  }
  toggle.onclick = () => ((showsAll = !showsAll), draw());
  watch(draw);
}

/** @param {Job} job */
function rowOf(job) {
  const button = (/** @type {string} */ text, /** @type {() => void} */ onclick) =>
    make("button", { className: "ls-button", onclick: once(onclick) }, text);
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
  let hasRun = false; // since this page was opened

  function draw() {
    const turn = turnOf(job);
    hasRun ||= Boolean(turn);
    const facts = [
      isElsewhere(job) ? "In use in another tab" : STATES[job.state],
      job.duration && clock(job.duration),
      modelsOf(job),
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
  return { node, draw, hasRun: () => hasRun };
}

/** @param {Job} job */
export const modelsOf = ({ models, settings }) => models.join(", then ") || settings.model;
