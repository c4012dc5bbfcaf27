// The settings beside the tabs. They apply from the next recording or file.

import { partsOf, say } from "./dom.js";
import { complain, listModels, serverIsBack } from "./server.js";
import { recall, remember } from "./storage.js";

/** @type {Settings} */
const chosen = { model: "", language: "", hotwords: "", speakers: "", verbatim: "false" };
/** @type {Model[]} */
let models = [];
let onKnown = () => {};

export const settingsAreKnown = new Promise((resolve) => (onKnown = () => resolve(null)));
export const settings = () => ({ ...chosen });

/** That of a kept job, unless the server no longer offers it. @param {Job} job */
export const modelOf = ({ settings: { model } }) =>
  models.some(({ label }) => label === model) ? model : chosen.model;

const size = (/** @type {Model} */ { megabytes }) => (megabytes < 1000 ? `${megabytes} MB` : `${megabytes / 1000} GB`);

/** What to tell someone who waits for that model, if it had to be downloaded. @param {string} label */
export function pendingDownload(label) {
  const model = models.find((each) => each.label === label && each.megabytes && !each.is_here);
  return model && `Getting ${label} ready; the first time, that is a download of ${size(model)}`;
}

/** @param {string} label */
export function noteDownloaded(label) {
  for (const model of models) model.is_here ||= model.label === label;
}

/** @param {HTMLElement} root @param {{language: string, hotwords: string, verbatim: string}} defaults the server's */
export async function mount(root, defaults) {
  /** @type {Parts<"hotwords", "model" | "language" | "speakers" | "verbatim">} */
  const ui = partsOf(root);
  // What the user never touched goes on following the server's flags.
  const { language, hotwords, verbatim } = defaults;
  Object.assign(chosen, { language, hotwords, verbatim }, recall("settings"));
  for (let count = 2; count <= 12; count++) ui.speakers.add(new Option(`${count} speakers`, String(count)));
  for (const name of /** @type {const} */ (["model", "language", "hotwords", "speakers", "verbatim"])) {
    ui[name].oninput = () => {
      remember("settings", { ...recall("settings"), [name]: (chosen[name] = ui[name].value) });
      if (name === "model" || name === "language") draw(ui);
    };
  }
  // From another tab.
  addEventListener("storage", ({ key }) => {
    if (key !== "lockstep.settings") return;
    Object.assign(chosen, recall("settings"));
    if (models.length) draw(ui);
  });
  while (!models.length) {
    models = await listModels().catch(async (error) => {
      root.dataset.ready = "";
      complain(ui.notice, error);
      await serverIsBack();
      return [];
    });
  }
  for (const { label } of models) ui.model.add(new Option(label));
  draw(ui);
  onKnown();
  root.dataset.ready = "";
}

/** @param {Parts<"hotwords", "model" | "language" | "speakers" | "verbatim">} ui */
function draw(ui) {
  const model = models.find(({ label }) => label === chosen.model) ?? models[0];
  const download = !model.megabytes
    ? ""
    : model.is_here
      ? `${size(model)}, already downloaded.`
      : `Downloads ${size(model)}, once.`;
  say(ui.purpose, `${model.purpose} ${download}`.trim());
  ui.language.replaceChildren(
    new Option("Detect", ""),
    ...model.languages.map(([code, name]) => new Option(name, code)),
  );
  const isKnown = !chosen.language || model.languages.some(([code]) => code === chosen.language);
  say(
    ui.notice,
    isKnown ? "" : `${model.label} does not know the language that was chosen, so it will detect one`,
    true,
  );
  Object.assign(chosen, { model: model.label, language: isKnown ? chosen.language : "" });
  for (const [name, value] of Object.entries(chosen)) Object.assign(ui[name], { value });
}
