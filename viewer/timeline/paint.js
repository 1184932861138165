// Draws the timeline and its minimap.
import { countUpTo } from '../data/lanes.js';
import { multiples, roundStep } from '../ui/axes.js';
import { themed } from '../ui/colours.js';
import * as format from '../ui/format.js';
import { RULER_HEIGHT, stretchOf } from './scene.js';
import { paintStrip } from './strip.js';

/** @typedef {import('./scene.js').Scene} Scene */
/** @typedef {CanvasRenderingContext2D} Pen */

const LEAST_LABELLED_WIDTH = 26;

/** Sizes the canvas to its box, and returns a pen that counts in CSS pixels.
 * @param {HTMLCanvasElement} canvas @param {string} background */
function freshPen(canvas, background) {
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
const device = (length) => Math.max(Math.round(length * devicePixelRatio), 1);

/** @type {Map<string, number>} */
const textWidths = new Map();

/** @param {Pen} pen @param {string} text */
function widthOf(pen, text) {
  const width = textWidths.get(text) ?? pen.measureText(text).width;
  textWidths.set(text, width);
  return width;
}

/** The first of the texts that fits, or else the start of the last.
 * @param {Pen} pen @param {string[]} texts @param {number} room */
function fitted(pen, texts, room) {
  const whole = texts.find((text) => widthOf(pen, text) <= room);
  if (whole !== undefined) return whole;
  const last = texts[texts.length - 1];
  const length = Math.floor(last.length * room / widthOf(pen, last)) - 2;
  return length >= 3 ? `${last.slice(0, length)}…` : '';
}

/** From the longest to the shortest.
 * @param {Scene} scene @param {Lane} lane @param {number} index @param {boolean} twoLines */
function labelsOf(scene, lane, index, twoLines) {
  const { kind, name, weight, tensor, op } = scene.run.subjects[lane.subjects[index]];
  const time = format.time(lane.ends[index] - lane.starts[index]);
  const step = lane.steps?.[index];
  if (step) return [[`${name} ${step.number} · ${time}`, `${step.number} · ${time}`, `${step.number}`, '']];
  const what = kind === 'op' && weight !== op ? weight?.replace(/^blk\.\*\./, '') : tensor?.replace(`${name} `, '');
  if (!what || kind === 'kernel') return [[`${name} · ${time}`, name]];
  return twoLines ? [[name], [`${what} · ${time}`, what]] : [[`${name} ${what} · ${time}`, `${name} ${what}`, name]];
}

/** @param {Scene} scene @param {Stretch} stretch */
function edgesOf(scene, [from, to]) {
  const left = Math.max(scene.xOf(from), scene.gutter);
  return [left, Math.min(scene.xOf(to), scene.width) - left];
}

/** @param {Pen} pen @param {Scene} scene @param {Lane} lane @param {number} y @param {number} height */
function paintLane(pen, scene, lane, y, height) {
  const { shades } = scene;
  const { image, wide } = paintStrip([lane], shades, scene.shown, device(scene.width - scene.gutter), device(height), true);
  pen.putImageData(image, device(scene.gutter), Math.round(y * devicePixelRatio));
  for (const index of wide) {
    const slot = shades.slots[lane.subjects[index]];
    const [x, width] = edgesOf(scene, [lane.starts[index], lane.ends[index]]);
    const [left, right] = [x, x + width].map((edge) => Math.round(edge * devicePixelRatio) / devicePixelRatio);
    pen.fillStyle = shades.colours[slot];
    pen.fillRect(left, y, right - left - 1 / devicePixelRatio, height);
    if (width < LEAST_LABELLED_WIDTH || lane.work) continue;
    pen.fillStyle = shades.inks[slot];
    labelsOf(scene, lane, index, height > 30).forEach((texts, line, lines) =>
      pen.fillText(fitted(pen, texts, width - 9), left + 5, y + height / 2 + 0.5 + 14 * (line - (lines.length - 1) / 2)));
  }
}

/** @param {Pen} pen @param {Scene} scene @param {Counter} counter @param {number} y @param {number} height */
function paintCounter(pen, scene, { times, values, peak }, y, height) {
  const yOf = (/** @type {number} */ value) => y + height - Math.max(value, 0) / (peak || 1) * (height - 2);
  let at = countUpTo(times, scene.shown[0]);
  pen.beginPath();
  pen.moveTo(scene.gutter, y + height);
  for (let x = scene.gutter; x < scene.width;) {
    const end = countUpTo(times, scene.timeAt(x + 1), at);
    let most = values[at - 1] ?? 0;
    const next = end > at ? x + 1 : Math.max(Math.floor(Math.min(scene.xOf(times[at] ?? Infinity), scene.width)), x + 1);
    for (; at < end; at++) most = Math.max(most, values[at]);
    pen.lineTo(x, yOf(most));
    pen.lineTo(x = next, yOf(most));
  }
  pen.lineTo(scene.width, y + height);
  pen.fillStyle = themed('counter');
  pen.fill();
}

/** @param {Pen} pen @param {Scene} scene @param {Row[]} rows */
function paintLeftOut(pen, scene, rows) {
  // Narrower gaps show as the lower columns that they cause.
  const gaps = scene.leftOutIn(scene.shown).map((gap) => edgesOf(scene, gap)).filter(([, width]) => width >= 3);
  if (gaps.length === 0) return;
  const tile = Object.assign(document.createElement('canvas'), { width: 6, height: 6 });
  const hatch = /** @type {Pen} */ (tile.getContext('2d'));
  hatch.fillStyle = themed('frame');
  for (let i = 0; i < 6; i++) hatch.fillRect(i, 5 - i, 1, 1);
  for (const row of rows.filter(({ lane }) => lane && ['ops', 'kernels', 'work'].includes(lane.holds))) {
    pen.fillStyle = pen.createPattern(tile, 'repeat') ?? '';
    for (const [x, width] of gaps) pen.fillRect(x, scene.yOf(row), width, row.height);
    pen.fillStyle = themed('muted');
    for (const [x] of gaps.filter(([, width]) => width > 140 && row.lane?.holds === 'ops')) {
      pen.fillText('left out of this page', x + 8, scene.yOf(row) + row.height / 2);
    }
  }
}

/** @param {Pen} pen @param {Scene} scene @param {number} height */
function paintRuler(pen, scene, height) {
  const [from, to] = scene.shown;
  const roughStep = roundStep(100 * scene.perPixel);
  const step = Math.max(roundStep((widthOf(pen, format.moment(0, roughStep, to)) + 60) * scene.perPixel), 1);
  pen.fillStyle = scene.shades.surface;
  pen.fillRect(0, 0, scene.width, RULER_HEIGHT);
  pen.fillStyle = themed('line');
  pen.fillRect(0, RULER_HEIGHT - 1, scene.width, 1);
  pen.fillStyle = themed('muted');
  for (const ns of multiples(from, to, step)) {
    const x = Math.round(scene.xOf(ns));
    pen.fillRect(x, RULER_HEIGHT - 7, 1, 6);
    const text = format.moment(ns, step, to);
    if (x + 4 + pen.measureText(text).width < scene.width) pen.fillText(text, x + 4, RULER_HEIGHT / 2);
  }
  const [x, width] = scene.range ? edgesOf(scene, scene.range) : [0, -1];
  if (!scene.range || width < 0) return;
  pen.fillStyle = themed('accent');
  pen.fillRect(x, RULER_HEIGHT - 3, Math.max(width, 1), 3);
  for (const edge of scene.range) if (edge >= from) pen.fillRect(Math.round(scene.xOf(edge)), RULER_HEIGHT, 1, height);
  pen.fillStyle = scene.shades.surface;
  pen.globalAlpha = 0.55;
  pen.fillRect(scene.gutter, RULER_HEIGHT, x - scene.gutter - 1, height);
  pen.fillRect(x + width + 2, RULER_HEIGHT, scene.width, height);
  pen.globalAlpha = 1;
}

/** @param {HTMLCanvasElement} canvas @param {Scene} scene */
export function paintTimeline(canvas, scene) {
  const pen = freshPen(canvas, scene.shades.surface);
  const height = canvas.clientHeight;
  const [muted, text, line] = ['muted', 'text', 'line'].map(themed);
  const rows = scene.rows.filter((row) => scene.yOf(row) + row.height > RULER_HEIGHT && scene.yOf(row) < height);
  for (const row of rows) {
    const y = scene.yOf(row);
    if (row.lane) paintLane(pen, scene, row.lane, y, row.height);
    if (row.counter) paintCounter(pen, scene, row.counter, y, row.height);
    const label = row.counter ? format.cell(row.counter.peak, row.counter.unit) : row.lane?.label;
    pen.fillStyle = muted;
    if (label && label !== scene.rows[scene.rows.indexOf(row) - 1]?.lane?.label) {
      const shown = fitted(pen, [label, label.replace('worker ', '')], scene.gutter - 10);
      pen.fillText(shown, scene.gutter - 7 - widthOf(pen, shown), y + (row.counter ? 6 : row.height / 2));
    }
    if (!row.heading) continue;
    pen.fillStyle = line;
    pen.fillRect(0, y + 5, scene.width, 1);
    pen.save();
    pen.font = `600 ${pen.font}`;
    pen.fillStyle = text;
    pen.fillText(row.heading, 12, y + 20);
    pen.restore();
  }
  paintLeftOut(pen, scene, rows);
  for (const span of [scene.hovered, scene.selected]) {
    const row = rows.find(({ lane }) => lane && lane === span?.lane);
    const [x, width] = span ? edgesOf(scene, stretchOf(span)) : [0, -1];
    if (!row || width < 0) continue;
    pen.strokeStyle = text;
    pen.lineWidth = span === scene.selected ? 2 : 1;
    pen.strokeRect(x - 0.5, scene.yOf(row) - 0.5, Math.max(width, 1), row.height + 1);
  }
  paintRuler(pen, scene, height);
}

/** @type {{key: unknown[], image: ImageData | null}} */
const minimap = { key: [], image: null };

/** @param {HTMLCanvasElement} canvas @param {Scene} scene */
export function paintMinimap(canvas, scene) {
  const pen = freshPen(canvas, scene.shades.surface);
  const key = [scene.shades, canvas.width, canvas.height];
  if (!minimap.image || key.some((part, i) => part !== minimap.key[i])) {
    // The outermost ops of each track or, if there are none, its outermost spans.
    const outermost = (/** @type {string} */ holds) => scene.lanes.filter((lane, i) =>
      lane.holds === holds && (scene.lanes[i - 1]?.holds !== holds || scene.lanes[i - 1].track !== lane.track));
    const lanes = outermost('ops').length > 0 ? outermost('ops') : outermost('spans');
    const { image } = paintStrip(lanes, scene.shades, scene.whole, canvas.width, canvas.height, false);
    Object.assign(minimap, { key, image: new ImageData(image.data.slice(), image.width) });
  }
  if (minimap.image) pen.putImageData(minimap.image, 0, 0);
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  const [left, right] = scene.shown.map((ns) => (ns - scene.whole[0]) / (scene.whole[1] - scene.whole[0]) * width);
  pen.fillStyle = scene.shades.surface;
  pen.globalAlpha = 0.5;
  pen.fillRect(0, 0, left, height);
  pen.fillRect(right, 0, width, height);
  pen.globalAlpha = 1;
  pen.strokeStyle = themed('text');
  pen.lineWidth = 1.5;
  if (right - left < width - 1) pen.strokeRect(left, 0.75, Math.max(right - left, 2), height - 1.5);
}
