// Paints the alignment picture: the spectrogram, the attention, the path, and a label for each word.

import { clock, make } from "./dom.js";
import { playFrom, player } from "./player.js";

const PIXELS_A_SECOND = 150; // at least, so that short words keep their labels; a long sentence scrolls
const [HEIGHT, ROW_HEIGHT, AXIS_HEIGHT, GAP] = [296, 27, 24, 3];
const SHADES = [
  [8, 6, 24],
  [60, 18, 100],
  [160, 45, 115],
  [240, 110, 80],
  [253, 225, 160],
];

let stopTimer = 0;

/** @param {Parts} ui @param {Picture} picture whose own times count from @param {number} start @param {Word[]} words */
export function paint(ui, picture, start, words) {
  const width = Math.max(ui.scroll.clientWidth, PIXELS_A_SECOND * picture.seconds);
  const x = (/** @type {number} */ time) => (time / picture.seconds) * width;
  ui.picture.style.width = `${width}px`;
  const top = GAP + ROW_HEIGHT * placeLabels(ui.labels, words, (time) => x(time - start));
  const [canvas, total] = [/** @type {HTMLCanvasElement} */ (ui.canvas), top + HEIGHT + AXIS_HEIGHT];
  const pen = Object.assign(canvas, { width: width * devicePixelRatio, height: total * devicePixelRatio }).getContext(
    "2d",
  );
  if (!pen) return;
  ui.picture.style.height = `${total}px`;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.drawImage(image(picture.spectrogram, shade), 0, top, width, HEIGHT);
  if (picture.attention && picture.attention_span) {
    const [from, to] = picture.attention_span.map(x);
    const weights = image(picture.attention, (level) => [94, 234, 212, 0.9 * level]);
    pen.imageSmoothingEnabled = false;
    pen.drawImage(weights, from, top, to - from, HEIGHT);
  }

  pen.fillStyle = "#ffffff70";
  for (const time of new Set(words.flatMap((word) => [word.start, word.end])))
    pen.fillRect(x(time - start), top, 1, HEIGHT);
  Object.assign(pen, { fillStyle: "#cbd5e1", font: "12px system-ui, sans-serif" });
  for (let second = Math.ceil(start); x(second - start) < width; second++) {
    pen.fillRect(x(second - start), top + HEIGHT, 1, 16);
    pen.fillText(clock(second), x(second - start) + 4, total - 8);
  }

  pen.beginPath();
  picture.path.slice(1).forEach((end, token) => {
    const y = top + HEIGHT * (1 - (token + 0.5) / (picture.path.length - 1));
    pen.lineTo(x(picture.path[token]), y);
    pen.lineTo(x(end), y);
  });
  for (const [strokeStyle, lineWidth] of [
    ["#04121acc", 5],
    ["#ccfbf1", 2],
  ]) {
    Object.assign(pen, { strokeStyle, lineWidth, lineJoin: "round" }).stroke();
  }
  ui.scroll.scrollLeft = 0;
}

/** Each in the first row that has room. Returns the count of rows. @param {HTMLElement} node @param {Word[]} words @param {(time: number) => number} x */
function placeLabels(node, words, x) {
  const labels = words.map(({ word, start, end }) => {
    const label = make(
      "button",
      { title: `${start.toFixed(2)} to ${end.toFixed(2)} s`, onclick: () => playWord(start, end) },
      word.trim(),
    );
    Object.assign(label.style, { left: `${x(start)}px`, minWidth: `${Math.max(0, x(end) - x(start) - GAP)}px` });
    return label;
  });
  node.replaceChildren(...labels);
  /** @type {number[]} */
  const ends = [];
  labels
    .map((label) => label.getBoundingClientRect())
    .forEach(({ left, right }, index) => {
      const row = [...ends, -Infinity].findIndex((end) => end <= left);
      ends[row] = right;
      labels[index].style.top = `${GAP + ROW_HEIGHT * row}px`;
    });
  return ends.length;
}

/** @param {Levels} levels @param {(level: number) => number[]} colour */
export function image({ width, height, pixels }, colour) {
  const data = new ImageData(width, height);
  const colours = Array.from({ length: 256 }, (_, level) => colour(level));
  [...atob(pixels)].forEach((byte, place) => data.data.set(colours[byte.charCodeAt(0)], 4 * place));
  const canvas = make("canvas", { width, height });
  canvas.getContext("2d")?.putImageData(data, 0, 0);
  return canvas;
}

/** Dimmed, so that the path stands out. @param {number} level */
export function shade(level) {
  const place = (level / 256) * (SHADES.length - 1);
  const [low, high] = SHADES.slice(Math.floor(place));
  return [...low.map((value, channel) => 0.85 * (value + (high[channel] - value) * (place % 1))), 255];
}

/** @param {number} start @param {number} end */
function playWord(start, end) {
  clearTimeout(stopTimer);
  playFrom(start);
  stopTimer = setTimeout(() => player.pause(), (1000 * (end - start)) / player.playbackRate + 100);
}
