// The recording and the transcript that the Files and Alignment tabs both show. Either tab may be opened first.

import { make, post } from "./common.js";

// It sends "change" when they are replaced, and "unplayable" if the player gives up.
export const shown = Object.assign(new EventTarget(), { file: null, result: null, settings: null });
export const player = make("audio", { controls: true, ariaLabel: "The recording", onerror: convert });

let isConverted = false;

export function show(file, result, settings) {
  if (file !== shown.file) load(file, false);
  Object.assign(shown, { file, result, settings }).dispatchEvent(new Event("change"));
}

function load(blob, wasConverted) {
  URL.revokeObjectURL(player.src);
  player.src = URL.createObjectURL(blob);
  isConverted = wasConverted;
}

// The server reads many formats that a browser cannot play.
async function convert() {
  const { file } = shown;
  const converted = isConverted ? null : await post("playable", { file }).then((reply) => reply.blob()).catch(() => null);
  if (file !== shown.file) return;
  if (converted) load(converted, true);
  else shown.dispatchEvent(new Event("unplayable"));
}
