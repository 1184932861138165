// Paints a lane. Each column of pixels is filled from below with the colours of its time, in proportion. So a stretch
// of a million spans shows what it was spent on, and how much of it was idle.
import { countUpTo } from '../data/lanes.js';
import { SLOTS } from './shades.js';

/** @typedef {import('./shades.js').Shades} Shades */

// In pixels of the screen: a span this wide is a box of its own.
const WIDE = 4;
const LEAST_HEIGHT = 0.2;

const times = new Float64Array(SLOTS);
/** @type {Map<number, ImageData>} */
const images = new Map();

/** @param {number} width @param {number} height */
function blankImage(width, height) {
  const known = images.get(height);
  const image = known?.width === width ? known : new ImageData(width, height);
  images.set(height, image);
  return image;
}

/** Returns the image, and the spans that are wide enough for the caller to draw and label.
 * @param {Lane[]} lanes Painted as one. @param {Shades} shades @param {Stretch} stretch
 * @param {number} width @param {number} height @param {boolean} boxes Whether to leave wide spans to the caller. */
export function paintStrip(lanes, shades, [from, to], width, height, boxes) {
  const image = blankImage(width, height);
  const pixels = new Uint32Array(image.data.buffer).fill(shades.pixels[SLOTS]);
  const perPixel = (to - from) / width;
  const wideNs = boxes ? WIDE * devicePixelRatio * perPixel : Infinity;
  const firsts = lanes.map((lane) => countUpTo(lane.ends, from));
  /** @type {number[]} */
  const wide = [];

  for (let x = 0; x < width; x++) {
    const left = from + x * perPixel;
    const right = left + perPixel;
    let filled = false;
    for (let at = 0; at < lanes.length; at++) {
      const lane = lanes[at];
      const { starts, ends, subjects } = lane;
      let first = firsts[at];
      if (first >= starts.length || starts[first] > right) continue;
      let end = starts[first + 1] <= right ? countUpTo(starts, right, first) : first + 1;
      firsts[at] = ends[end - 1] > right ? end - 1 : end;
      // Only the first and the last can reach beyond the column.
      for (let side = 0; side < 2 && first < end; side++) {
        const i = side === 0 ? first++ : --end;
        if (ends[i] - starts[i] >= wideNs) {
          if (wide[wide.length - 1] !== i) wide.push(i);
        } else if (ends[i] > starts[i] || !lane.work) {
          times[shades.slots[subjects[i]]] += Math.max(Math.min(ends[i], right) - Math.max(starts[i], left), 1e-3);
          filled = true;
        }
      }
      if (first < end) shades.addSpans(lane, first, end, times);
      filled ||= first < end;
    }
    if (filled) paintColumn(pixels, x, width, height, perPixel, shades);
  }
  return { image, wide };
}

/** Paints `times`, and empties it.
 * @param {Uint32Array} pixels @param {number} x @param {number} width @param {number} height
 * @param {number} perPixel @param {Shades} shades */
function paintColumn(pixels, x, width, height, perPixel, shades) {
  let total = 0;
  for (let slot = 0; slot < SLOTS; slot++) total += times[slot];
  const scale = (height * Math.min(Math.max(total / perPixel, LEAST_HEIGHT), 1)) / total;
  for (let slot = 0, level = 0, y = 0; slot < SLOTS; slot++) {
    if (times[slot] <= 0) continue;
    level += Math.max(times[slot] * scale, shades.standsOut(slot) ? height * LEAST_HEIGHT : 0);
    for (const top = Math.min(Math.round(level), height); y < top; y++) {
      pixels[(height - 1 - y) * width + x] = shades.pixels[slot];
    }
  }
  times.fill(0);
}
