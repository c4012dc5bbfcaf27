// The Live tab's picture: the spectrogram scrolls by, and a line marks where the model's attention has stopped.

import { image, shade } from "./picture.js";

const PIXELS_A_SECOND = 150;
const [ROW_HEIGHT, ROWS] = [22, 2];
const RIGHT_MARGIN = 0.25; // seconds, so that the newest audio is not at the very edge
const EASING_SECONDS = 0.08; // both come in steps, and glide from one to the next
const COLOUR = "#5eead4";

export class TracePicture {
  /** @type {{start: number, end: number, canvas: HTMLCanvasElement}[]} */
  #strips = [];
  /** @type {Trace | undefined} */
  #latest;
  #shown = { now: 0, stop: 0, at: 0 };
  #frame = 0;

  /** @param {HTMLElement} figure is hidden until the first trace @param {HTMLCanvasElement} canvas */
  constructor(figure, canvas) {
    this.figure = figure;
    this.canvas = canvas;
    new ResizeObserver(() => this.#wake()).observe(canvas);
  }

  clear() {
    [this.#strips, this.#latest, this.#shown, this.figure.hidden] = [[], undefined, { now: 0, stop: 0, at: 0 }, true];
  }

  /** @param {Trace} trace */
  add(trace) {
    const { start, end, spectrogram } = (this.#latest = trace);
    const oldest = end - screen.width / PIXELS_A_SECOND;
    this.#strips = this.#strips.filter((each) => each.end > oldest && each.start < start);
    if (spectrogram) this.#strips.push({ start, end, canvas: image(spectrogram, shade) });
    this.figure.hidden = false;
    this.#wake();
  }

  #wake() {
    this.#frame ||= requestAnimationFrame((time) => this.#animate(time / 1000));
  }

  /** @param {number} at */
  #animate(at) {
    this.#frame = 0;
    if (!this.#latest) return;
    const { end, stops } = this.#latest;
    const [shown, stop] = [this.#shown, stops.at(-1)?.[1] ?? 0];
    const isStill = matchMedia("(prefers-reduced-motion)").matches;
    const share = isStill ? 1 : 1 - Math.exp(-(at - shown.at) / EASING_SECONDS);
    this.#shown = { now: shown.now + share * (end - shown.now), stop: shown.stop + share * (stop - shown.stop), at };
    this.#paint(this.#latest);
    if (Math.abs(end - this.#shown.now) + Math.abs(stop - this.#shown.stop) > 0.002) this.#wake();
  }

  /** @param {Trace} trace */
  #paint({ stops, scanned }) {
    const [{ clientWidth: width, clientHeight: height }, top] = [this.canvas, ROWS * ROW_HEIGHT + 4];
    const size = { width: width * devicePixelRatio, height: height * devicePixelRatio };
    const pen = Object.assign(this.canvas, size).getContext("2d");
    if (!pen) return;
    pen.scale(devicePixelRatio, devicePixelRatio);
    const left = Math.max(0, this.#shown.now + RIGHT_MARGIN - width / PIXELS_A_SECOND);
    const x = (/** @type {number} */ time) => (time - left) * PIXELS_A_SECOND;
    for (const { start, end, canvas } of this.#strips)
      pen.drawImage(canvas, x(start), top, x(end) - x(start) + 1, height - top);

    Object.assign(pen, { fillStyle: "#ffffffa0", font: "15px system-ui, sans-serif" });
    for (const [, time] of stops) pen.fillRect(x(time), top, 1, 10);
    pen.fillStyle = "#fff";
    const ends = Array(ROWS).fill(-Infinity);
    for (const { text, time } of wordsOf(stops)) {
      const row = ends[ROWS - 1] <= x(time) ? ROWS - 1 : ends.indexOf(Math.min(...ends));
      const from = Math.max(x(time), ends[row]);
      pen.fillText(text, from, (row + 1) * ROW_HEIGHT - 3);
      ends[row] = from + pen.measureText(`${text} `).width;
    }

    const stop = x(this.#shown.stop);
    pen.fillStyle = `${COLOUR}30`;
    pen.fillRect(stop, top, Math.max(0, x(scanned) - stop), height - top);
    pen.fillStyle = COLOUR;
    pen.fillRect(stop - 1.5, top, 3, height - top);
  }
}

/** Each at the stop of its first letter. @param {Trace["stops"]} stops */
function wordsOf(stops) {
  const words = [{ text: "", time: 0 }];
  for (const [piece, time] of stops) {
    if (piece.startsWith(" ")) words.push({ text: "", time });
    const word = words[words.length - 1];
    Object.assign(word, { text: word.text + piece.trim(), time: word.text ? word.time : time });
  }
  return words;
}
