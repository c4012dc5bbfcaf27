// Takes sound from the microphone, or from a file that is played aloud.

import { Problem, wait } from "./dom.js";
import { Unreachable, address } from "./server.js";
import { MODEL_RATE } from "./wav.js";

const TAIL_MILLISECONDS = 250; // sound that is still on its way from the device when Stop is pressed
const NO_MICROPHONE = "No microphone was found. Connect one and try again";
/** @type {Record<string, string>} */
const REASONS = {
  NotAllowedError: "The microphone was refused. Allow it in the browser's settings for this page, and try again",
  NotFoundError: NO_MICROPHONE,
  OverconstrainedError: NO_MICROPHONE,
};

/**
 * @param {(samples: Int16Array<ArrayBuffer>) => void} onChunk
 * @param {() => void} onEnded if the sound ends by itself
 * @param {Blob} [file]
 */
export async function capture(onChunk, onEnded, file) {
  if (!window.isSecureContext) throw new Problem("Browsers allow live audio only on localhost or over HTTPS");
  const { context, source, tracks } = await (file ? playing(file) : microphone());
  const release = () => {
    for (const track of tracks) track.stop();
    if (context.state !== "closed") context.close();
  };
  const node = new AudioWorkletNode(context, "capture", { channelCount: 1, channelCountMode: "explicit" });
  const flushed = new Promise(
    (resolve) => (node.port.onmessage = ({ data }) => (data ? onChunk(data) : resolve(null))),
  );
  for (const each of [...tracks, source]) each.addEventListener("ended", onEnded);
  source.connect(node).connect(context.destination);
  if (source instanceof AudioBufferSourceNode) source.start();
  context.resume();

  async function stop() {
    await wait(TAIL_MILLISECONDS);
    node.port.postMessage("flush");
    await Promise.race([flushed, wait(context.state === "running" ? 5000 : 0)]); // a suspended context never answers
    release();
  }
  return { rate: context.sampleRate, stop };
}

/** @param {AudioContextOptions} [options] */
async function contextWithWorklet(options) {
  const context = new AudioContext(options);
  await context.audioWorklet.addModule(address("worklet.js")).catch(() => {
    context.close();
    throw new Unreachable("The server cannot be reached, so recording cannot start");
  });
  return context;
}

async function microphone() {
  const resampling = await contextWithWorklet({ sampleRate: MODEL_RATE }); // first, or words are lost while it loads
  // The model copes with noise better than with what suppressing it leaves of speech.
  const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
  const media = await navigator.mediaDevices.getUserMedia({ audio }).catch((error) => {
    resampling.close();
    throw new Problem(REASONS[error.name] ?? "The microphone cannot be opened. Another program may be using it");
  });
  const through = (/** @type {AudioContext} */ context) => ({
    context,
    source: context.createMediaStreamSource(media),
    tracks: media.getTracks(),
  });
  try {
    return through(resampling);
  } catch {
    resampling.close(); // some browsers cannot resample a microphone, and then the server does
    return through(await contextWithWorklet());
  }
}

/** @param {Blob} file */
async function playing(file) {
  const context = await contextWithWorklet();
  const source = new AudioBufferSourceNode(context, {
    buffer: await context.decodeAudioData(await file.arrayBuffer()),
  });
  source.connect(context.destination);
  return { context, source, tracks: [] };
}
