// Canvases, and text that fits.
import { themed } from '../ui/colours.js';

/** @typedef {CanvasRenderingContext2D} Pen */

/** Sizes the canvas to its box, and returns a pen that counts in CSS pixels.
 * @param {HTMLCanvasElement} canvas @param {string} background */
export function freshPen(canvas, background) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map(device);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const pen = /** @type {Pen} */ (canvas.getContext('2d', { alpha: false, willReadFrequently: true }));
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.fillStyle = background;
  pen.fillRect(0, 0, width, height);
  pen.font = `11px ${themed('font')}`;
  pen.textBaseline = 'middle';
  return pen;
}

/** @param {number} length */
export const device = (length) => Math.max(Math.round(length * devicePixelRatio), 1);

/** @type {Map<string, number>} */
const textWidths = new Map();

/** @param {Pen} pen @param {string} text */
export function widthOf(pen, text) {
  const width = textWidths.get(text) ?? pen.measureText(text).width;
  textWidths.set(text, width);
  return width;
}

/** The first of the texts that fits, or else the start of the last.
 * @param {Pen} pen @param {string[]} texts @param {number} room */
export function fitted(pen, texts, room) {
  const whole = texts.find((text) => widthOf(pen, text) <= room);
  if (whole !== undefined) return whole;
  const last = texts[texts.length - 1];
  const length = Math.floor((last.length * room) / widthOf(pen, last)) - 2;
  return length >= 3 ? `${last.slice(0, length)}…` : '';
}
