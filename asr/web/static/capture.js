// Takes sound from the microphone, or from a file played aloud, and keeps all of it for a recording.

import { address } from "./common.js";

const TAIL_MILLISECONDS = 250; // sound that is still on its way from the device when Stop is pressed
const CHUNKS_IN_A_BLOB = 100; // a browser can move blobs to disk
const NO_MICROPHONE = "No microphone was found. Connect one and try again";
const REASONS = {
  NotAllowedError: "The microphone was refused. Allow it in the browser's settings for this page, and try again",
  NotFoundError: NO_MICROPHONE,
  OverconstrainedError: NO_MICROPHONE,
};

export class Capture {
  samples = 0;
  #blobs = [];
  #chunks = [];

  // `onEnded` is called if the sound ends by itself. Throws an error that can be shown.
  async start(onChunk, onEnded, file = null) {
    try {
      const source = await (file ? this.#playing(file, onEnded) : this.#microphone(onEnded));
      this.rate = this.context.sampleRate;
      await this.context.audioWorklet.addModule(address("worklet.js"));
      this.node = new AudioWorkletNode(this.context, "capture", { channelCount: 1, channelCountMode: "explicit" });
      this.flushed = new Promise((resolve) => {
        this.node.port.onmessage = ({ data }) => (data ? (this.#keep(data), onChunk(data)) : resolve());
      });
      source.connect(this.node).connect(this.context.destination);
      source.start?.();
      this.context.resume();
    } catch (error) {
      this.#release();
      throw error;
    }
  }

  async stop() {
    const wait = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
    await wait(TAIL_MILLISECONDS);
    this.node.port.postMessage("flush");
    await Promise.race([this.flushed, wait(5000)]); // a suspended context never answers
    this.#release();
  }

  wav() {
    const header = new DataView(new ArrayBuffer(44));
    const texts = { 0: "RIFF", 8: "WAVEfmt ", 36: "data" };
    const bytes = 2 * this.samples;
    // 20 and 32 each hold two 16-bit fields: PCM and mono; two bytes a frame and 16 bits.
    const numbers = { 4: 36 + bytes, 16: 16, 20: 0x10001, 24: this.rate, 28: 2 * this.rate, 32: 0x100002, 40: bytes };
    for (const [at, text] of Object.entries(texts)) [...text].forEach((c, i) => header.setUint8(+at + i, c.charCodeAt(0)));
    for (const [at, number] of Object.entries(numbers)) header.setUint32(+at, number, true);
    return new Blob([header, ...this.#blobs, ...this.#chunks], { type: "audio/wav" });
  }

  async #microphone(onEnded) {
    needSecurePage();
    // The model copes with noise better than with what suppressing it leaves of speech.
    const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
    this.media = await navigator.mediaDevices.getUserMedia({ audio }).catch((error) => {
      throw new Error(REASONS[error.name] ?? "The microphone cannot be opened. Another program may be using it");
    });
    this.media.getAudioTracks()[0].onended = onEnded;
    try {
      this.context = new AudioContext({ sampleRate: 16000 });
      return this.context.createMediaStreamSource(this.media);
    } catch {
      this.context?.close(); // some browsers cannot resample a microphone, and then the server does
      this.context = new AudioContext();
      return this.context.createMediaStreamSource(this.media);
    }
  }

  async #playing(file, onEnded) {
    needSecurePage();
    this.context = new AudioContext();
    const source = new AudioBufferSourceNode(this.context, {
      buffer: await this.context.decodeAudioData(await file.arrayBuffer()),
    });
    source.connect(this.context.destination);
    source.onended = onEnded;
    return source;
  }

  #keep(chunk) {
    this.samples += chunk.length;
    if (this.#chunks.push(chunk) === CHUNKS_IN_A_BLOB) this.#blobs.push(new Blob(this.#chunks.splice(0)));
  }

  #release() {
    for (const track of this.media?.getTracks() ?? []) track.stop();
    if (this.context && this.context.state !== "closed") this.context.close();
  }
}

function needSecurePage() {
  if (!window.isSecureContext) throw new Error("Browsers allow live audio only on localhost or over HTTPS");
}
