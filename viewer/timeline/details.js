// What is known of a span, and the sums over a range.
import { isLayer, layerTitle } from '../data/layers.js';
import { sumRange } from '../data/ranges.js';
import * as state from '../state.js';
import { opColour, swatch } from '../ui/colours.js';
import { facts, h, stateLink } from '../ui/dom.js';
import * as format from '../ui/format.js';
import { dataTable } from '../ui/table.js';
import { stepFacts } from '../views/steps.js';
import { stretchOf } from './scene.js';

/** @typedef {import('./scene.js').Scene} Scene */

/** @param {Scene} scene @param {SpanAt} span @returns {import('../ui/tooltip.js').Tip} */
export function spanTip(scene, span) {
  const { lane, index } = span;
  const subject = scene.run.subjects[lane.subjects[index]];
  const step = lane.steps?.[index];
  if (step) return [`${subject.name} ${format.count(step.number)}`, stepFacts(step)];
  const [from, to] = stretchOf(span);
  const isOp = subject.kind === 'op' || subject.kind === 'kernel';
  const worked = lane.work && `worked for ${Math.round(lane.work[index] / 2.55)}% of it, and waited for the rest`;
  return [
    [subject.op && swatch(opColour(subject.op)), scene.nameOf(span)],
    [
      ['time', format.time(to - from)],
      [lane.label, worked],
      ['op', subject.op !== subject.name && subject.op],
      ['tensor', subject.tensor?.replace(`${subject.name} `, '').replace('(unnamed)', '')],
      ['inputs', isOp && format.shortName('shape', subject.shape ?? '')],
      ['size', !isOp && format.cell(subject.bytes, 'bytes')],
      ['about', subject.detail],
    ],
  ];
}

/** @param {Scene} scene @param {SpanAt} span */
function spanDetails(scene, span) {
  const subject = scene.run.subjects[span.lane.subjects[span.index]];
  const [title, pairs] = spanTip(scene, span);
  const [from, to] = stretchOf(span);
  const { op, tensor, layer, kernel, bytes, flops } = subject;
  /** @param {string} amount @param {number | null} rate @param {string} unit */
  const atRate = (amount, rate, unit) => amount && (rate ? `${amount} at ${format.number(rate)} ${unit}` : amount);
  const sources = subject.sources
    ?.split('\n')
    .map((line) => line.split('\t'))
    .map(([name, shape]) => h('div', {}, name, ' ', h('code', {}, shape)));
  /** @param {string} text @param {Names} names */
  const select = (text, names) => stateLink(state.only(names), { class: 'button' }, text);
  return [
    h(
      'header',
      {},
      h('h2', {}, title, h('small', {}, subject.kind)),
      h(
        'div',
        { class: 'tools' },
        op && select('Select this op', { op }),
        op && tensor !== '(unnamed)' && tensor && select('this tensor', { op, tensor }),
        isLayer(subject) && select(layerTitle(layer ?? ''), { layer }),
      ),
    ),
    h(
      'div',
      { class: 'fact-groups' },
      facts([
        ...pairs,
        ['start', format.moment(from, (to - from) / 10)],
        ['backend', subject.backend],
        ['timed by', subject.method],
      ]),
      facts([
        ['result', subject.result && h('code', {}, subject.result)],
        ['sources', sources],
        ['kernels', subject.kind === 'op' && kernel !== op && kernel],
        ['traffic', atRate(format.cell(bytes, 'bytes'), format.rate(bytes, to - from), 'GB/s')],
        ['FLOPs', atRate(flops ? format.flops(flops) : '', format.rate(flops, to - from), 'GFLOP/s')],
      ]),
    ),
  ];
}

/** @type {Column[]} */
const RANGE_COLUMNS = [
  { key: 'name', header: 'name', unit: 'text' },
  { key: 'total_ns', header: 'total', unit: 'time' },
  { key: 'share', header: 'of range', unit: 'shareBar' },
  { key: 'calls', header: 'calls', unit: 'count' },
  { key: 'mean_ns', header: 'mean', unit: 'time' },
  { key: 'kind', header: 'kind', unit: 'text' },
  { key: 'backend', header: 'backend', unit: 'text' },
];

/** @param {Scene} scene @param {Stretch} range @param {string} title */
function rangeDetails(scene, range, title) {
  const rows = sumRange(scene.run, scene.lanes, range, scene.shades.matches);
  const length = range[1] - range[0];
  const caveats = [
    scene.shades.matches && 'only what is selected',
    scene.leftOutIn(range).length > 0 && 'without the spans left out of this page',
    scene.run.report.summary.sampled && 'sampled ops are not scaled here',
  ];
  const remark = [`from ${format.moment(range[0], length / 100)}`, ...caveats].filter(Boolean).join(' · ');
  return [
    h(
      'header',
      {},
      h('h2', {}, `${title}: ${format.time(length)}`, h('small', {}, remark)),
      scene.range && h('div', { class: 'tools' }, stateLink({ range: null }, { class: 'button' }, 'Clear')),
    ),
    rows.length === 0
      ? h('p', { class: 'note' }, 'No span starts here.')
      : dataTable(
          { key: 'range', title, notes: [], hidden: false, columns: RANGE_COLUMNS, rows },
          { rows: 40, names: (row) => (row.op ? { op: row.op } : null) },
        ),
  ];
}

/** Of the selected span, or else the selected range, or else all that is in view.
 * @param {Scene} scene */
export const details = (scene) =>
  scene.selected
    ? spanDetails(scene, scene.selected)
    : rangeDetails(scene, scene.range ?? scene.shown, scene.range ? 'Range' : 'In view');
