// Scales and axes for the charts.
import { svg } from './dom.js';

/** The least of 1, 2 or 5 times a power of ten that is at least `rough`.
 * @param {number} rough */
export function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
}

/** The multiples of `step` from `low` to `high`.
 * @param {number} low @param {number} high @param {number} step */
export function multiples(low, high, step) {
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, i) => (first + i) * step);
}

/** @param {number} low @param {number} high @param {number} from @param {number} to */
export const linear = (low, high, from, to) => (/** @type {number} */ value) =>
  from + ((value - low) / (high - low)) * (to - from);

/** @typedef {[position: number, label: string]} Tick */

/** Labels at the left, with lines across.
 * @param {Tick[]} ticks @param {number} left @param {number} right */
export const yAxis = (ticks, left, right) =>
  ticks.map(([y, label]) => [
    svg('line', { class: 'grid', x1: left, x2: right, y1: y, y2: y }),
    svg('text', { class: 'tick', x: left - 8, y: y + 4, 'text-anchor': 'end' }, label),
  ]);

/** Labels below, with lines up to `top`.
 * @param {Tick[]} ticks @param {number} top @param {number} bottom */
export const xAxis = (ticks, top, bottom) =>
  ticks.map(([x, label]) => [
    svg('line', { class: 'grid', x1: x, x2: x, y1: top, y2: bottom }),
    svg('text', { class: 'tick', x, y: bottom + 17, 'text-anchor': 'middle' }, label),
  ]);
