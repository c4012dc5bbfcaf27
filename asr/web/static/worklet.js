// Runs on the audio thread, which a busy page cannot hold up. Posts tenths of a second as 16-bit samples.

registerProcessor(
  "capture",
  class extends AudioWorkletProcessor {
    held = new Int16Array(Math.round(sampleRate / 10));
    count = 0;
    isOpen = true;

    constructor() {
      super();
      this.port.onmessage = () => {
        this.flush();
        this.isOpen = false;
        this.port.postMessage(null);
      };
    }

    flush() {
      if (this.count) this.port.postMessage(this.held.slice(0, this.count));
      this.count = 0;
    }

    /** @param {Float32Array[][]} inputs */
    process([[samples]]) {
      for (const sample of (this.isOpen && samples) || []) {
        this.held[this.count++] = Math.round(32767 * Math.max(-1, Math.min(1, sample)));
        if (this.count === this.held.length) this.flush();
      }
      return this.isOpen;
    }
  },
);
