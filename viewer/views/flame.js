// The flame graph, drawn downwards.
import {
  addWeights,
  framesUnder,
  inverted,
  pathOf,
  placeOf,
  sortByTime,
  storedTree,
  timesPerUnit,
  withoutFunctions,
  withoutLayers,
} from '../data/frames.js';
import { isLayer } from '../data/layers.js';
import { largest, Run } from '../data/run.js';
import * as state from '../state.js';
import { inkOn, mix, opColour, rampLegend, themed } from '../ui/colours.js';
import { card, classes, column, h, pressable, sized, switcher, withArrowKeys } from '../ui/dom.js';
import * as format from '../ui/format.js';
import { tableCard } from '../ui/table.js';
import { tipped } from '../ui/tooltip.js';

/** @typedef {import('../data/frames.js').Frame} Frame */
/** From A to B, as a fraction. It is infinite for a frame that one run lacks.
 * @typedef {(frame: Frame) => number | null} ChangeOf */

const NARROWEST = 1.5;
const MAX_STACKS = 200;
const [LOWEST_ROW, HIGHEST_ROW, HEIGHT_OF_SURROUNDINGS] = [26, 92, 330];
const STRONGEST_CHANGE = 0.5;

/** @param {number} change */
const changeColour = (change) =>
  mix(themed('frame'), themed(change > 0 ? 'slower' : 'faster'), Math.min(Math.abs(change) / STRONGEST_CHANGE, 1));

/** @param {Frame} frame */
function colourOf(frame) {
  if (frame.kind !== 'other' && frame.kind !== 'weight') return themed('frame');
  // Weights and functions are paler than the op or the gap that they are in.
  const owner = pathOf(frame).find(({ name, names }) => name === names.op || name.startsWith('('));
  return owner && owner !== frame ? mix(opColour(owner.name), themed('surface'), 0.35) : opColour(frame.name);
}

/** @param {number} change */
const changeText = (change) => (Number.isFinite(change) ? format.cell(change, 'change') : 'only in this run');

/** @param {Frame} top @param {Unit} unit @param {ChangeOf} changeOf @param {number} width */
function draw(top, unit, changeOf, width) {
  const above = [];
  for (let frame = top.parent; frame; frame = frame.parent) above.unshift(frame);
  const root = above[0] ?? top;
  const placed = above.map((frame, depth) => ({ frame, depth, x: 0, across: width }));
  const scale = width / top.total;
  for (const waiting = [{ frame: top, depth: above.length, x: 0, across: width }]; waiting.length > 0; ) {
    const box = /** @type {typeof waiting[0]} */ (waiting.pop());
    placed.push(box);
    let left = box.x;
    const children = box.frame.children.map((frame) => {
      const across = frame.total * scale;
      return { frame, depth: box.depth + 1, x: (left += across) - across, across };
    });
    waiting.push(...children.filter((child) => child.across >= NARROWEST).reverse());
  }
  const rows = largest(placed, (box) => box.depth) + 1;
  const height = Math.max(Math.min(Math.floor((innerHeight - HEIGHT_OF_SURROUNDINGS) / rows), HIGHEST_ROW), LOWEST_ROW);

  const boxes = placed.map(({ frame, depth, x, across }, index) => {
    const change = changeOf(frame);
    const colour = change === null ? colourOf(frame) : changeColour(change);
    const amount = format.cell(frame.total, unit);
    const remark = change === null ? amount : changeText(change);
    const isLeaf = frame.children.length === 0;
    const fits = state.fits(isLeaf ? { op: null, ...frame.names } : frame.names);
    const stacks = height >= 2 * LOWEST_ROW;
    // A frame that is too narrow for its name, but tall, has it on its side.
    const isCramped = across < Math.min(7 * frame.name.length + 12, height - 20);
    const sideways = frame.kind !== 'layer' && across > 15 && isCramped;
    const roomy = !sideways && across > 7 * (stacks ? remark.length : frame.name.length + remark.length) + 12;
    return h(
      'div',
      {
        class: classes({ frame: true, stacks, sideways, dim: !fits }),
        role: 'button',
        'aria-label': frame.name,
        'data-value': frame.total,
        'data-change': change,
        style:
          `left:${x}px;top:${depth * height}px;width:${across - (across > 4 ? 1 : 0)}px;height:${height - 1}px;` +
          `background:${colour};color:${inkOn(colour)}`,
        ...pressable(`frame ${index}`, () =>
          isLeaf && frame.names.op
            ? state.toggle(frame.names)
            : state.set({ zoom: placeOf(frame) || ';', ...state.only(frame.names) }),
        ),
        ...tipped(() => [
          frame.name,
          [
            ['total', amount],
            ['outside its children', !isLeaf && frame.self > 0 && format.cell(frame.self, unit)],
            ['of all', format.share(frame.total / root.total)],
            [`of ${frame.parent?.name}`, frame.parent?.parent && format.share(frame.total / frame.parent.total)],
            ['from A to B', change !== null && changeText(change)],
          ],
        ]),
      },
      (sideways || across > (frame.kind === 'layer' ? 18 : 40)) && [
        h('span', {}, across < 70 ? frame.name.replace(/^layer /, '') : frame.name),
        roomy && h('small', {}, remark),
      ],
    );
  });
  return withArrowKeys(h('div', { class: 'flame', style: `height:${rows * height}px` }, boxes));
}

/** What can be drawn below an op, the default first. Few samples would give a rough picture of its functions.
 * @param {Run} run */
function choicesBelowOps(run) {
  const samples = run.wholeTable('functions').rows.reduce((sum, row) => sum + row.samples, 0);
  return samples === 0 ? [] : samples < 500 ? ['weights', 'functions'] : ['functions', 'weights'];
}

/** @param {Run} run @param {boolean} mergesLayers @param {string} form */
function treeOf(run, mergesLayers, form) {
  const choices = choicesBelowOps(run);
  const showsWeights = choices.length > 0 && state.choice('below', choices) === 'weights';
  const stored = showsWeights ? withoutFunctions(storedTree(run)) : storedTree(run);
  const upright = mergesLayers ? withoutLayers(stored) : stored;
  const root = form === 'inverted' ? inverted(upright) : upright;
  if (form !== 'inverted') addWeights(run, root);
  if (form !== 'listed') sortByTime(root);
  return root;
}

/** @param {Run} run @param {Frame} root @param {boolean} mergesLayers @returns {ChangeOf} */
function changesOf(run, root, mergesLayers) {
  const other = new Run(run.page, 1 - run.index);
  const own = timesPerUnit(run, root);
  const others =
    other.data('frames').rows.length > 0 ? timesPerUnit(other, treeOf(other, mergesLayers, '')) : new Map();
  const [a, b] = run.index === 0 ? [own, others] : [others, own];
  return (frame) => {
    const place = placeOf(frame);
    if (frame.kind === 'root' && frame.children.some(({ kind }) => kind === 'phase')) return null;
    return !a.get(place) ? Infinity : !b.has(place) ? -Infinity : b.get(place) / a.get(place) - 1;
  };
}

/** The table of `report --flame`, made anew from the frames as they are drawn.
 * @param {Table} table @param {Frame} root @returns {Table} */
function heaviestStacks(table, root) {
  const [stack, amount, share] = table.columns.filter((it) => !it.hidden).map(({ key }) => key);
  const rows = framesUnder(root)
    .filter((frame) => frame.parent && frame.self > 0)
    .sort((a, b) => b.self - a.self)
    .slice(0, MAX_STACKS)
    .map((frame) => ({ [stack]: placeOf(frame), [amount]: frame.self, [share]: frame.self / root.total }));
  return { ...table, rows: table.rows.length > 0 ? rows : [] };
}

/** @type {View} */
export const flame = {
  id: 'flame',
  title: 'Flame',
  offered: (run) => run.data('frames').rows.length > 1,
  show(run) {
    const hasLayers = run.subjects.some(isLayer);
    const layerForms = state.get('layer') === null ? ['merged', 'apart'] : ['apart', 'merged'];
    const mergesLayers = hasLayers && state.choice('layers', layerForms) === 'merged';
    const belowOps = choicesBelowOps(run);
    const forms = {
      listed: 'As listed',
      heavy: 'Heaviest first',
      inverted: 'Inverted',
      ...(run.page.runs.length > 1 && { change: 'A to B' }),
    };
    const formIds = ['heavy', ...Object.keys(forms).filter((id) => id !== 'heavy')];
    const form = state.choice('form', formIds);
    const root = treeOf(run, mergesLayers, form);
    const frames = framesUnder(root);
    const zoom = state.get('zoom');
    const top =
      (zoom === null
        ? frames.find((frame) => frame.parent === root && frame.name === run.stage?.name)
        : frames.find((frame) => zoom.endsWith(frame.name) && placeOf(frame) === zoom)) ?? root;
    const unit = run.data('frames').columns.find(({ key }) => key === 'total')?.unit ?? 'time';
    const changeOf = form === 'change' ? changesOf(run, root, mergesLayers) : () => null;
    const titles = formIds.map((id) => forms[/** @type {keyof typeof forms} */ (id)] ?? '');
    return column(
      card(
        {
          title: 'Flame graph',
          tools: [
            hasLayers &&
              switcher(
                'Layers',
                'layers',
                layerForms,
                layerForms.map((id) => `Layers ${id}`),
              ),
            belowOps.length > 0 &&
              switcher(
                'Below ops',
                'below',
                belowOps,
                belowOps.map((id) => `Ops by ${id}`),
              ),
            switcher('Form', 'form', formIds, titles),
          ],
          notes: [
            'Click a frame to zoom in, and one above it to zoom out.',
            ...(form === 'change'
              ? [
                  'Colours compare the time per token or graph of two single runs.',
                  'The view Diff says which changes are more than noise.',
                ]
              : []),
          ],
        },
        sized((width) => draw(top, unit, changeOf, width)),
        form === 'change' && rampLegend('50% faster', '50% slower', (amount) => changeColour(amount - 0.5)),
      ),
      tableCard(heaviestStacks(run.wholeTable('flame'), root), { rows: 10 }),
    );
  },
};
