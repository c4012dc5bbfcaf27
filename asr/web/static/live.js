// The Live tab. live_socket.py describes the messages.

import { Capture } from "./capture.js";
import { address, clock, offerDownloads, partsOf, sampleFile, say, settings, unsaved } from "./common.js";

const METER_DECIBELS = 60;
const PARAGRAPH_PAUSE_SECONDS = 2;

export function mount(root) {
  const ui = partsOf(root);
  let session = null;
  const start = (file) => (session = new Session(ui, () => (session = null))).start(file);
  ui.toggle.onclick = () => (session ? session.stop() : start(null));
  ui.sample.onclick = () => session || start(sampleFile());
  ui.downloads.onclick = ({ target }) => {
    if (target.download && !session) unsaved.delete("live");
  };
  root.dataset.ready = "";
}

class Session {
  capture = new Capture();
  chunks = 0;
  unsent = [];
  lastEnd = null;

  constructor(ui, onOver) {
    Object.assign(this, { ui, onOver });
  }

  async start(file) {
    const { ui } = this;
    this.enter("starting", file ? "Starting…" : "Waiting for the microphone…");
    try {
      await this.capture.start((chunk) => this.take(chunk), () => this.stop(), await file);
    } catch (error) {
      return this.enter("over", error.message, true);
    }
    if (!file) unsaved.add("live");
    this.enter("listening", "Listening. The model is getting ready…");
    const url = address("live");
    url.protocol = url.protocol.replace("http", "ws");
    this.socket = new WebSocket(url);
    this.unsent.unshift(JSON.stringify({ rate: this.capture.rate, ...settings() }));
    this.socket.onopen = () => this.unsent.splice(0).forEach((message) => this.socket.send(message));
    this.socket.onmessage = ({ data }) => this.receive(JSON.parse(data));
    this.socket.onclose = () => this.finish();
  }

  async stop() {
    if (this.state !== "listening") return this.stopped;
    this.enter("finishing", "Finishing…");
    await (this.stopped = this.capture.stop());
    this.send("stop");
  }

  take(samples) {
    const message = new DataView(new ArrayBuffer(4 + samples.byteLength));
    message.setUint32(0, this.chunks++, true);
    new Int16Array(message.buffer, 4).set(samples);
    this.send(message.buffer);
    const power = samples.reduce((sum, sample) => sum + (sample / 32768) ** 2, 1e-12) / samples.length;
    this.showLevel(1 + (10 * Math.log10(power)) / METER_DECIBELS);
    this.ui.clock.textContent = clock(this.capture.samples / this.capture.rate);
  }

  send(message) {
    if (!this.socket || this.socket.readyState === WebSocket.CONNECTING) this.unsent.push(message);
    else if (this.socket.readyState === WebSocket.OPEN) this.socket.send(message);
  }

  receive(message) {
    if (!message.words) return (this.outcome = message);
    const { sheet, committed, tentative, status } = this.ui;
    if (!this.wasAccepted) { // so a refusal leaves the last transcript as it was
      this.wasAccepted = true;
      committed.textContent = "";
      sheet.classList.add("ls-begun");
      offerDownloads(this.ui.downloads, "", {});
    }
    const isAtEnd = sheet.scrollHeight - sheet.scrollTop - sheet.clientHeight < 40;
    for (const { word, start, end } of message.words) {
      const isAfterPause = this.lastEnd !== null && start - this.lastEnd > PARAGRAPH_PAUSE_SECONDS;
      committed.append(isAfterPause ? `\n${word.trimStart()}` : word);
      this.lastEnd = end;
    }
    committed.normalize();
    tentative.textContent = message.tentative;
    if (isAtEnd) sheet.scrollTop = sheet.scrollHeight;
    if (message.is_closing) this.stop();
    const behind = "Listening. The machine is behind, so words come in larger steps. No audio is lost.";
    if (this.state === "listening") say(status, message.is_behind ? behind : "Listening.");
  }

  // Whatever ended the connection, the words and the recording are kept.
  async finish() {
    await this.stop();
    const { ui, capture } = this;
    const { result, samples, error } = this.outcome ?? { error: "The connection to the server was lost" };
    const text = ui.committed.textContent.trim();
    const files = text ? (result?.files ?? { txt: `${text}\n` }) : {};
    const now = new Date(Date.now() - 60000 * new Date().getTimezoneOffset());
    const stem = `live-${now.toISOString().slice(0, 19).replace(/[T:]/g, "-")}`;
    if (this.wasAccepted || !text) offerDownloads(ui.downloads, stem, capture.samples ? { ...files, wav: capture.wav() } : files);
    ui.tentative.textContent = "";
    ui.sheet.classList.toggle("ls-begun", Boolean(text));
    const problem = error ?? (samples === capture.samples ? null : "some audio did not reach the server");
    if (problem) this.enter("over", `Stopped: ${problem[0].toLowerCase()}${problem.slice(1)}`, true);
    else this.enter("over", text ? "Stopped." : "Stopped. No speech was heard.");
  }

  enter(state, status, isProblem = false) {
    const { toggle, sample } = this.ui;
    this.state = state;
    toggle.textContent = state === "over" || state === "starting" ? "Start" : "Stop";
    toggle.classList.toggle("ls-recording", state === "listening");
    toggle.ariaDisabled = state === "starting" || state === "finishing"; // a disabled button would lose the focus
    sample.ariaDisabled = state !== "over";
    say(this.ui.status, status, isProblem);
    if (state === "over") {
      this.showLevel(0);
      this.onOver();
    }
  }

  showLevel(level) {
    const percent = Math.round(100 * Math.max(0, Math.min(1, level)));
    this.ui.meter.firstElementChild.style.width = `${percent}%`;
    this.ui.meter.ariaValueNow = percent;
  }
}
