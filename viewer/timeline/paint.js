// Draws the timeline's lanes, counters and ruler.
import { countUpTo } from '../data/lanes.js';
import { multiples, roundStep } from '../ui/axes.js';
import { themed } from '../ui/colours.js';
import * as format from '../ui/format.js';
import { device, fitted, freshPen, widthOf } from './pen.js';
import { isEmptyIn, RULER_HEIGHT, stretchOf } from './scene.js';
import { paintStrip } from './strip.js';

/** @typedef {import('./scene.js').Scene} Scene */
/** @typedef {CanvasRenderingContext2D} Pen */

const LEAST_LABELLED_WIDTH = 26;

/** From the longest to the shortest.
 * @param {Scene} scene @param {Lane} lane @param {number} index @param {boolean} twoLines */
function labelsOf(scene, lane, index, twoLines) {
  const { kind, weight, tensor, op } = scene.run.subjects[lane.subjects[index]];
  const name = scene.nameOf({ lane, index });
  const time = format.time(lane.ends[index] - lane.starts[index]);
  const step = lane.steps?.[index];
  if (step) {
    const { phase } = scene.run.stages[step.stage];
    const size = (step.tokens ?? 1) > 1 ? `of ${format.counted(step.tokens ?? 0, 'token')}` : step.number;
    return [[`${phase} ${size} · ${time}`, `${phase} ${size}`, phase === 'decode' ? `${step.number}` : phase, '']];
  }
  const what = kind === 'op' && weight !== op ? weight?.replace(/^blk\.\*\./, '') : tensor?.replace(`${name} `, '');
  if (!what || what === '(unnamed)' || kind === 'kernel') return [[`${name} · ${time}`, name]];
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
  const { image, wide } = paintStrip(
    [lane],
    shades,
    scene.shown,
    device(scene.width - scene.gutter),
    device(height),
    true,
  );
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
      pen.fillText(
        fitted(pen, texts, width - 9),
        left + 5,
        y + height / 2 + 0.5 + 14 * (line - (lines.length - 1) / 2),
      ),
    );
  }
}

/** @param {Pen} pen @param {Scene} scene @param {Counter} counter @param {number} y @param {number} height */
function paintCounter(pen, scene, { times, values, peak }, y, height) {
  const yOf = (/** @type {number} */ value) => y + height - (Math.max(value, 0) / (peak || 1)) * (height - 2);
  let at = countUpTo(times, scene.shown[0]);
  pen.beginPath();
  pen.moveTo(scene.gutter, y + height);
  for (let x = scene.gutter; x < scene.width; ) {
    const end = countUpTo(times, scene.timeAt(x + 1), at);
    let most = values[at - 1] ?? 0;
    const next =
      end > at ? x + 1 : Math.max(Math.floor(Math.min(scene.xOf(times[at] ?? Infinity), scene.width)), x + 1);
    for (; at < end; at++) most = Math.max(most, values[at]);
    pen.lineTo(x, yOf(most));
    pen.lineTo((x = next), yOf(most));
  }
  pen.lineTo(scene.width, y + height);
  pen.fillStyle = themed('counter');
  pen.fill();
}

/** @param {Pen} pen @param {Scene} scene @param {Row[]} rows */
function paintLeftOut(pen, scene, rows) {
  // Narrower gaps show as the lower columns that they cause.
  const gaps = scene
    .leftOutIn(scene.shown)
    .map((gap) => edgesOf(scene, gap))
    .filter(([, width]) => width >= 3);
  if (gaps.length === 0) return;
  const tile = Object.assign(document.createElement('canvas'), { width: 6, height: 6 });
  const hatch = /** @type {Pen} */ (tile.getContext('2d'));
  hatch.fillStyle = themed('frame');
  for (let i = 0; i < 6; i++) hatch.fillRect(i, 5 - i, 1, 1);
  for (const row of rows.filter(
    ({ lane, folded }) => !folded && lane && ['ops', 'kernels', 'work'].includes(lane.holds),
  )) {
    pen.fillStyle = pen.createPattern(tile, 'repeat') ?? '';
    for (const [x, width] of gaps) pen.fillRect(x, scene.yOf(row), width, row.height);
    pen.fillStyle = themed('muted');
    for (const [x] of gaps.filter(([, width]) => width > 140 && row.lane?.holds === 'ops')) {
      pen.fillText('left out of this page', x + 8, scene.yOf(row) + row.height / 2);
    }
  }
}

/** @param {Pen} pen @param {Scene} scene @param {string} heading @param {number} y */
function paintHeading(pen, scene, heading, y) {
  pen.save();
  pen.font = `600 ${pen.font}`;
  pen.fillStyle = themed('line');
  pen.fillRect(0, y + 4, scene.width, 1);
  pen.fillStyle = scene.shades.surface;
  pen.fillRect(0, y + 8, pen.measureText(heading).width + 18, 18);
  pen.fillStyle = themed('text');
  pen.fillText(heading, 12, y + 17);
  pen.restore();
}

/** @param {Pen} pen @param {Scene} scene */
function paintRuler(pen, scene) {
  const [from, to] = scene.shown;
  const roughStep = roundStep(100 * scene.perPixel);
  const step = Math.max(roundStep((widthOf(pen, format.moment(0, roughStep, to)) + 60) * scene.perPixel), 1);
  pen.fillStyle = scene.shades.surface;
  pen.fillRect(0, 0, scene.width, RULER_HEIGHT);
  pen.fillStyle = themed('line');
  pen.fillRect(0, RULER_HEIGHT - 1, scene.width, 1);
  pen.fillStyle = themed('muted');
  const ticks = multiples(from, to, step);
  // Far from the start, whole times would differ only in their last digits.
  const usesOffsets = from > 2 * (to - from);
  for (const ns of ticks) {
    const x = Math.round(scene.xOf(ns));
    pen.fillRect(x, RULER_HEIGHT - 7, 1, 6);
    const text =
      usesOffsets && ns !== ticks[0]
        ? `+${format.moment(ns - ticks[0], step, to - from)}`
        : format.moment(ns, step, to);
    if (x + 4 + pen.measureText(text).width < scene.width) pen.fillText(text, x + 4, RULER_HEIGHT / 2);
  }
  const [x, width] = scene.range ? edgesOf(scene, scene.range) : [0, -1];
  pen.fillStyle = themed('accent');
  if (width >= 0) pen.fillRect(x, RULER_HEIGHT - 3, Math.max(width, 1), 3);
}

/** Fades what lies outside the selected range.
 * @param {Pen} pen @param {Scene} scene @param {number} height */
function paintRange(pen, scene, height) {
  const [x, width] = scene.range ? edgesOf(scene, scene.range) : [0, -1];
  if (!scene.range || width < 0) return;
  pen.fillStyle = scene.shades.surface;
  pen.globalAlpha = 0.55;
  pen.fillRect(scene.gutter, 0, x - scene.gutter, height);
  pen.fillRect(x + width, 0, scene.width, height);
  pen.globalAlpha = 1;
  pen.fillStyle = themed('accent');
  for (const edge of scene.range) if (edge >= scene.shown[0]) pen.fillRect(Math.round(scene.xOf(edge)), 0, 1, height);
}

/** @param {HTMLCanvasElement} canvas @param {Scene} scene */
export function paintTimeline(canvas, scene) {
  const pen = freshPen(canvas, scene.shades.surface);
  const height = canvas.clientHeight;
  const [muted, text] = ['muted', 'text'].map(themed);
  const rows = scene.rows.filter((row) => scene.yOf(row) + row.height > RULER_HEIGHT && scene.yOf(row) < height);
  let previousLabel = null;
  for (const row of rows) {
    const y = scene.yOf(row);
    if (row.folded && row.lane && isEmptyIn(row.lane, scene.shown)) continue;
    if (row.lane) paintLane(pen, scene, row.lane, y, row.height);
    if (row.counter) paintCounter(pen, scene, row.counter, y, row.height);
    const label = row.counter ? format.cell(row.counter.peak, row.counter.unit) : !row.folded && row.lane?.label;
    pen.fillStyle = muted;
    if (label && label !== previousLabel) {
      const shown = fitted(pen, [label, label.replace('worker ', '')], scene.gutter - 10);
      pen.fillText(shown, scene.gutter - 7 - widthOf(pen, shown), y + (row.counter ? 6 : row.height / 2));
    }
    if (!row.folded) previousLabel = label;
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
  paintRange(pen, scene, height);
  for (const row of rows) if (row.heading) paintHeading(pen, scene, row.heading, scene.yOf(row));
  paintRuler(pen, scene);
}
