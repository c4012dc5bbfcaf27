// WAV files of 16-bit mono samples.

export const MODEL_RATE = 16000;
const HEADER_BYTES = 44;

/** @param {Blob} samples @param {number} rate */
export function wav(samples, rate) {
  const header = new DataView(new ArrayBuffer(HEADER_BYTES));
  const texts = { 0: "RIFF", 8: "WAVEfmt ", 36: "data" };
  const bytes = Math.min(samples.size, 2 ** 32 - HEADER_BYTES);
  // 20 and 32 each hold two 16-bit fields: PCM and mono; two bytes a frame and 16 bits.
  const numbers = { 4: 36 + bytes, 16: 16, 20: 0x10001, 24: rate, 28: 2 * rate, 32: 0x100002, 40: bytes };
  for (const [at, text] of Object.entries(texts))
    [...text].forEach((c, i) => header.setUint8(+at + i, c.charCodeAt(0)));
  for (const [at, number] of Object.entries(numbers)) header.setUint32(+at, number, true);
  return new Blob([header, samples], { type: "audio/wav" });
}

/** Those seconds of such a file at the model's rate. @param {Blob} whole */
export function stretchOf(whole, start = 0, end = Infinity) {
  const [from, to] = [start, end].map((time) => Math.min(whole.size, HEADER_BYTES + 2 * Math.round(time * MODEL_RATE)));
  return wav(whole.slice(from, to), MODEL_RATE);
}
