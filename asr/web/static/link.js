// Carries live audio to the server, and its words back, over a network that may fail. live_socket.py has the messages.

import { newId } from "./dom.js";
import { address } from "./server.js";
import { CONTEXT_SECONDS, lastWordsOf } from "./words.js";

const LOST_MILLISECONDS = 3500; // without a heartbeat, of which there are two a second
const RETRY_MILLISECONDS = 5000; // for a socket that says nothing; one that is closed is replaced sooner
const AHEAD_SECONDS = 60; // sent beyond what is being decoded; after a long break, the rest waits here
const UNSETTLED_SECONDS = 40; // before what is being decoded; words for anything older have come, if it has any

/**
 * @typedef {object} Listener
 * @property {(words: Word[], tentative: string, isBehind: boolean) => void} onWords
 * @property {(warnings: string[]) => void} onWarnings all so far
 * @property {(trace: Trace) => void} onTrace
 * @property {(notice: string) => void} onNotice
 * @property {(isLost: boolean) => void} onLink
 * @property {(end: {error?: string, language?: string}) => void} onOver
 */

export class Link {
  /** @type {{at: number, samples: Int16Array}[]} what may have to be sent again; all places are counted in samples */
  #chunks = [];
  #total = 0;
  /** @type {Word[]} */
  #lastWords = [];
  /** @type {string[][]} of each socket */
  #warnings = [];
  #settled = 0;
  #name = newId();
  #isFinishing = false;
  #heardAt = performance.now();
  #stream;
  #timer;

  /** @param {Settings} settings @param {number} rate @param {Listener} listener */
  constructor(settings, rate, listener) {
    this.settings = settings;
    this.rate = rate;
    this.listener = listener;
    this.#stream = this.#connect();
    this.#timer = setInterval(() => this.#check(), 250);
  }

  get isLost() {
    return performance.now() - this.#heardAt > LOST_MILLISECONDS;
  }

  /** @param {Int16Array} samples */
  push(samples) {
    if (!this.#timer) return;
    this.#chunks.push({ at: this.#total, samples });
    this.#total += samples.length;
    this.#send();
  }

  finish() {
    this.#isFinishing = true;
    this.#send();
  }

  close() {
    clearInterval(this.#timer);
    this.#timer = 0;
    this.#stream.socket.onmessage = null;
    this.#stream.socket.close();
  }

  /** From where a new socket would begin: before the last words that came, so that it goes on in mid-sentence. */
  get #origin() {
    return Math.max(0, Math.min(this.#settled, this.#total) - CONTEXT_SECONDS * this.rate);
  }

  /** Each socket is a new stream to the server. */
  #connect() {
    const url = address("live");
    url.protocol = url.protocol.replace("http", "ws");
    const [socket, origin, { rate }] = [new WebSocket(url), this.#origin, this];
    const known = JSON.stringify(this.#lastWords.filter(({ end }) => end > origin / rate));
    const settings = { ...this.settings, rate, name: this.#name, start: String(origin / rate), known };
    socket.onopen = () => socket.send(JSON.stringify(settings));
    this.#warnings.unshift([]);
    socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    return {
      socket,
      origin,
      sent: origin,
      received: origin,
      taken: origin,
      number: 0,
      isReady: false,
      hasEnded: false,
      openedAt: performance.now(),
    };
  }

  #check() {
    const { socket, openedAt } = this.#stream;
    const patience = socket.readyState === WebSocket.CLOSED ? 1000 : RETRY_MILLISECONDS;
    if (performance.now() - Math.max(openedAt, this.#heardAt) > patience) {
      socket.onmessage = null;
      socket.close();
      this.#stream = this.#connect();
    }
    this.listener.onLink(this.isLost);
  }

  /** @param {any} message */
  #receive(message) {
    const stream = this.#stream;
    const shifted = (/** @type {number} */ time) => Math.round(1000 * (time + stream.origin / this.rate)) / 1000;
    if (message.notice) this.listener.onNotice(message.notice);
    if (message.trace) {
      const /** @type {Trace} */ trace = message.trace;
      const [start, end, scanned] = [trace.start, trace.end, trace.scanned].map(shifted);
      const /** @type {Trace["stops"]} */ stops = trace.stops.map(([piece, time]) => [piece, shifted(time)]);
      this.listener.onTrace({ ...trace, start, end, scanned, stops });
    } else if (message.words) {
      const /** @type {Word[]} */ words = message.words;
      const reached = words.at(-1)?.end ?? 0;
      this.#settled = Math.max(this.#settled, Math.round(reached * this.rate));
      this.#lastWords = lastWordsOf([...this.#lastWords, ...words], reached);
      this.#warnings[0] = message.warnings;
      this.listener.onWarnings(this.#warnings.toReversed().flat());
      this.listener.onWords(words, message.tentative, message.is_behind);
    } else if ("received" in message) {
      const received = stream.origin + message.received;
      if (received > stream.received || received === stream.sent) this.#heardAt = performance.now(); // so both ways work
      Object.assign(stream, { received, taken: stream.origin + message.taken, isReady: true });
      this.#settled = Math.max(this.#settled, stream.taken - UNSETTLED_SECONDS * this.rate);
      while (this.#chunks[1]?.at <= Math.min(this.#origin, stream.sent)) this.#chunks.shift();
      if (!stream.hasEnded) this.#sendChunk(new Int16Array()); // or audio that is held back would look like a dead link
      this.#send();
    } else {
      this.close();
      this.listener.onOver(message);
    }
  }

  #send() {
    const stream = this.#stream;
    if (!stream.isReady || stream.hasEnded || stream.socket.readyState !== WebSocket.OPEN) return;
    for (const { at, samples } of this.#chunks) {
      if (stream.sent - stream.taken > AHEAD_SECONDS * this.rate) return;
      if (at + samples.length > stream.sent) this.#sendChunk(samples.subarray(stream.sent - at));
    }
    stream.hasEnded = this.#isFinishing;
    if (stream.hasEnded) stream.socket.send("stop");
  }

  /** @param {Int16Array} samples */
  #sendChunk(samples) {
    const message = new DataView(new ArrayBuffer(4 + samples.byteLength));
    message.setUint32(0, this.#stream.number++, true);
    new Int16Array(message.buffer, 4).set(samples);
    this.#stream.socket.send(message.buffer);
    this.#stream.sent += samples.length;
  }
}
