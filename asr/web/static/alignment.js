// The Alignment tab: one sentence of the Files tab's transcript, drawn over its spectrogram.

import { clock, make, partsOf, runTask, sampleFile, say, settings } from "./common.js";
import { player, show, shown } from "./shown.js";

const MARGIN_SECONDS = 0.25;
const PIXELS_A_SECOND = 150; // at least, so that short words keep their labels; a long sentence scrolls
const [HEIGHT, LABELS_HEIGHT, AXIS_HEIGHT] = [380, 60, 24];
const SHADES = [[8, 6, 24], [60, 18, 100], [160, 45, 115], [240, 110, 80], [253, 225, 160]];

let ui, running, stopTimer;
let isVisible = false;
let isStale = false;

export function mount(root) {
  ui = partsOf(root);
  ui.sample.onclick = async () => {
    say(ui.status, "Transcribing the sample…");
    try {
      const [file, chosen] = [await sampleFile(), settings()];
      show(file, await runTask("transcribe", { ...chosen, file }), chosen);
    } catch (error) {
      say(ui.status, error.message, true);
    }
  };
  ui.sentence.onchange = draw;
  ui.previous.onclick = () => step(-1);
  ui.next.onclick = () => step(1);
  shown.addEventListener("change", list);
  // A picture costs the server a request, so none is made for a hidden tab.
  new ResizeObserver(() => (isVisible = root.offsetWidth > 0) && isStale && draw()).observe(root);
  root.dataset.ready = "";
  list();
}

const textOf = (segment) => segment.words.map(({ word }) => word).join("");

function list() {
  const segments = shown.result?.segments ?? [];
  running?.abort();
  ui.sentence.replaceChildren();
  for (const segment of segments) ui.sentence.add(new Option(`${clock(segment.words[0].start)} ${textOf(segment)}`));
  isStale = ui.empty.hidden = segments.length > 0;
  ui.chooser.hidden = !isStale;
  ui.figure.hidden = true;
  say(ui.status, "");
  if (isStale && isVisible) draw();
}

function step(by) {
  if (!ui.sentence.options[ui.sentence.selectedIndex + by]) return;
  ui.sentence.selectedIndex += by;
  draw();
}

async function draw() {
  isStale = false;
  running?.abort();
  const { signal } = (running = new AbortController());
  const { segments, language } = shown.result;
  const index = ui.sentence.selectedIndex;
  const { words } = segments[index];
  const start = Math.max(words[0].start - MARGIN_SECONDS, segments[index - 1]?.words.at(-1).end ?? 0);
  const end = Math.min(words.at(-1).end + MARGIN_SECONDS, segments[index + 1]?.words[0].start ?? Infinity);
  const fields = { model: shown.settings.model, language: segments[index].language ?? language ?? "", start, end };
  ui.previous.ariaDisabled = index === 0;
  ui.next.ariaDisabled = index === segments.length - 1;
  say(ui.status, "Drawing…");
  try {
    const picture = await runTask("picture", { ...fields, text: textOf({ words }), file: shown.file }, signal);
    ui.figure.hidden = false;
    paint(picture, words);
    say(ui.status, "");
  } catch (error) {
    if (signal.aborted) return;
    ui.figure.hidden = true;
    say(ui.status, error.message, true);
  }
}

function paint(picture, words) {
  const width = Math.max(ui.picture.parentElement.clientWidth, PIXELS_A_SECOND * picture.seconds);
  const x = (time) => ((time - picture.start) / picture.seconds) * width;
  const [top, height] = [LABELS_HEIGHT, HEIGHT - LABELS_HEIGHT - AXIS_HEIGHT];
  Object.assign(ui.canvas, { width: width * devicePixelRatio, height: HEIGHT * devicePixelRatio });
  Object.assign(ui.picture.style, { width: `${width}px`, height: `${HEIGHT}px` });
  const pen = ui.canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.drawImage(image(picture.spectrogram, shade), 0, top, width, height);
  const [from, to] = picture.attention_span.map(x);
  pen.imageSmoothingEnabled = false;
  pen.drawImage(image(picture.attention, (level) => [94, 234, 212, 0.9 * level]), from, top, to - from, height);

  pen.fillStyle = "#ffffff70";
  for (const time of new Set(words.flatMap(({ start, end }) => [start, end]))) pen.fillRect(x(time), top, 1, height);
  Object.assign(pen, { fillStyle: "#cbd5e1", font: "12px system-ui, sans-serif" });
  for (let second = Math.ceil(picture.start); x(second) < width; second++) {
    pen.fillRect(x(second), top + height, 1, 16);
    pen.fillText(clock(second), x(second) + 4, HEIGHT - 8);
  }

  pen.beginPath();
  picture.path.slice(1).forEach((end, token) => {
    const y = top + height * (1 - (token + 0.5) / picture.attention.height);
    pen.lineTo(x(picture.path[token]), y);
    pen.lineTo(x(end), y);
  });
  for (const [strokeStyle, lineWidth] of [["#04121acc", 5], ["#ccfbf1", 2]]) {
    Object.assign(pen, { strokeStyle, lineWidth, lineJoin: "round" }).stroke();
  }

  // Labels take turns between two rows, so that each may run on past its own word.
  const labels = words.map(({ word, start, end }, index) => {
    const label = make("button", { textContent: word.trim(), title: `${start.toFixed(2)} to ${end.toFixed(2)} s` });
    Object.assign(label.style, { left: `${x(start)}px`, minWidth: `${x(end) - x(start)}px`, top: `${4 + 27 * (index % 2)}px` });
    label.onclick = () => playWord(start, end);
    return label;
  });
  ui.labels.replaceChildren(...labels);
  ui.picture.parentElement.scrollLeft = 0;
}

function image({ width, height, pixels }, colour) {
  const data = new ImageData(width, height);
  const colours = Array.from({ length: 256 }, (_, level) => colour(level));
  [...atob(pixels)].forEach((byte, place) => data.data.set(colours[byte.charCodeAt(0)], 4 * place));
  const canvas = make("canvas", { width, height });
  canvas.getContext("2d").putImageData(data, 0, 0);
  return canvas;
}

// Dimmed, so that the path stands out.
function shade(level) {
  const place = (level / 256) * (SHADES.length - 1);
  const [low, high] = SHADES.slice(Math.floor(place));
  return [...low.map((value, channel) => 0.85 * (value + (high[channel] - value) * (place % 1))), 255];
}

async function playWord(start, end) {
  clearTimeout(stopTimer);
  player.currentTime = start;
  await player.play().catch(() => {});
  stopTimer = setTimeout(() => player.pause(), 1000 * (end - start) + 60);
}
