// What the page's modules share. Times are seconds from the start of the recording.

interface Word {
  word: string; // with the space before it, so that a paragraph's words join into its text
  start: number;
  end: number;
  probability: number;
  isRough?: boolean; // for a word that was typed in: whether it is still to be timed against the recording
  verbatim?: string; // what was said since the word before, if that was tidied
  begins_paragraph?: boolean; // only as it comes from the server
}

// Never changed in place, so that undoing and drawing need only compare them.
interface Paragraph {
  id: string;
  start: number;
  speaker: string | null;
  language: string | null;
  channel?: number | null; // the side of a call; the two sides' times may overlap
  words: readonly Word[];
}

interface Settings {
  model: string;
  language: string;
  hotwords: string;
  speakers: string; // "", "auto" or a number
  verbatim?: string; // "true" or "false"
}

// A recording and its transcript, as the browser stores them; there, each paragraph is a string of JSON.
interface Job {
  version: 2;
  id: string;
  name: string;
  created: number;
  state: "recording" | "waiting" | "working" | "done" | "stopped" | "failed";
  problem: string;
  settings: Settings; // of its latest work
  models: string[]; // that have written some of it
  rate: number | null; // of a recording made here, which is stored as bare samples
  isLive: boolean;
  duration: number;
  isWhole: boolean; // transcribed to its end
  reached: number; // transcribing goes on from here after a break
  lastWords: Word[]; // before that, as they were decoded
  paragraphs: readonly Paragraph[];
  warnings: string[];
}

interface Place {
  paragraph: Paragraph;
  from: number; // characters
  to: number;
}

interface Segment {
  language: string | null;
  channel?: number | null;
  words: Word[];
}

interface Progress {
  waiting: boolean;
  done: number;
  total: number | null;
  segments: Segment[];
  warnings: string[];
}

interface Model {
  label: string;
  purpose: string;
  megabytes: number;
  is_here: boolean;
  languages: [code: string, name: string][];
}

interface Levels {
  width: number;
  height: number;
  pixels: string;
}

interface Picture {
  seconds: number;
  spectrogram: Levels;
  /** Only from a model that has attention. */
  attention?: Levels;
  attention_span?: [number, number];
  path: number[];
}

// One chunk of a live stream, and where monotonic attention has stopped lately.
interface Trace {
  start: number;
  end: number;
  spectrogram?: Levels;
  stops: [piece: string, time: number][];
  scanned: number; // how far it has looked for the next stop
}

// A panel's elements, by their data-part.
type Parts<Inputs extends string = never, Selects extends string = never> = Record<string, HTMLElement> &
  Record<Inputs, HTMLInputElement> &
  Record<Selects, HTMLSelectElement>;

// The audio thread's own globals.
declare const sampleRate: number;
declare function registerProcessor(name: string, processor: unknown): void;
declare class AudioWorkletProcessor {
  port: MessagePort;
}
