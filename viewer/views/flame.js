// The flame graph, drawn downwards.
import * as state from '../state.js';
import { isLayer, layerTitle } from '../data/layers.js';
import { inkOn, opColour, themed } from '../ui/colours.js';
import { card, classes, column, h, pressable, sized, withArrowKeys } from '../ui/dom.js';
import * as format from '../ui/format.js';
import { tableCard } from '../ui/table.js';
import { tipped } from '../ui/tooltip.js';

const NARROWEST = 1.5;

/** @typedef {{id: number, name: string, total: number, self: number, parent: Frame | null, children: Frame[],
 *   names: Names, phase: string | null, groups: boolean}} Frame */

/** The table lists frames depth first. A frame that is named as a phase, a layer or an op stands for that.
 * @param {Run} run */
function framesOf(run) {
  const ops = new Set(run.subjects.map((subject) => subject.op));
  const layerOfTitle = new Map(run.subjects.filter(isLayer).map(({ layer }) => [layerTitle(layer ?? ''), layer]));
  const phases = new Set(run.stages.map((stage) => stage.name));
  /** @type {Frame[]} */
  const path = [];
  return run.data('frames').rows.map(({ depth, name, total, self }, id) => {
    const parent = path[depth - 1] ?? null;
    const layer = layerOfTitle.get(name) ?? name.match(/^layer (\d+)$/)?.[1];
    /** @type {Frame} */
    const frame = (path[depth] = {
      id,
      name,
      total,
      self,
      parent,
      children: [],
      names: { ...parent?.names, ...(layer && { layer }), ...(ops.has(name) && { op: name }) },
      phase: parent?.phase ?? (phases.has(name) ? name : null),
      groups: !parent || Boolean(layer) || phases.has(name),
    });
    parent?.children.push(frame);
    return frame;
  });
}

/** @param {Frame} top @param {Frame} root @param {Unit} unit @param {number} width */
function draw(top, root, unit, width) {
  const [frameColour, height] = [themed('frame'), 30];
  /** @type {HTMLElement[]} */
  const boxes = [];
  let deepest = 0;
  /** @param {Frame} frame @param {number} depth @param {number} x @param {number} across */
  function add(frame, depth, x, across) {
    const colour = frame.groups ? frameColour : opColour(frame.name);
    const amount = format.cell(frame.total, unit);
    const isLeaf = frame.children.length === 0;
    const fits = state.fits(isLeaf ? { op: null, layer: null, ...frame.names } : frame.names);
    const roomy = across > 7 * (frame.name.length + amount.length) + 20;
    deepest = Math.max(deepest, depth);
    boxes.push(
      h(
        'div',
        {
          class: classes({ frame: true, dim: !fits }),
          role: 'button',
          'aria-label': frame.name,
          'data-value': frame.total,
          style:
            `left:${x}px;top:${depth * height}px;width:${across - (across > 4 ? 1 : 0)}px;` +
            `background:${colour};color:${inkOn(colour)}`,
          ...pressable(`frame ${frame.id}`, () =>
            isLeaf && frame.names.op
              ? state.toggle(frame.names)
              : state.set({ zoom: frame.id, ...state.only(frame.names) }),
          ),
          ...tipped(() => [
            frame.name,
            [
              ['total', amount],
              ['self', !isLeaf && frame.self > 0 && format.cell(frame.self, unit)],
              ['of all', format.share(frame.total / root.total)],
              [`of ${frame.parent?.name}`, frame.parent?.parent && format.share(frame.total / frame.parent.total)],
            ],
          ]),
        },
        across > (frame.names.layer && frame.groups ? 18 : 40) &&
          h('span', {}, across < 70 ? frame.name.replace(/^layer /, '') : frame.name, roomy && h('small', {}, amount)),
      ),
    );
  }

  /** @type {Frame[]} */
  const above = [];
  for (let frame = top.parent; frame; frame = frame.parent) above.unshift(frame);
  above.forEach((frame, depth) => add(frame, depth, 0, width));
  const scale = width / top.total;
  for (const waiting = [{ frame: top, depth: above.length, x: 0 }]; waiting.length > 0; ) {
    const { frame, depth, x } = /** @type {typeof waiting[0]} */ (waiting.pop());
    add(frame, depth, x, frame.total * scale);
    let left = x;
    const placed = frame.children.map((child) => ({
      frame: child,
      depth: depth + 1,
      x: (left += child.total * scale) - child.total * scale,
    }));
    waiting.push(...placed.filter((child) => child.frame.total * scale >= NARROWEST).reverse());
  }
  return withArrowKeys(h('div', { class: 'flame', style: `height:${(deepest + 1) * height}px` }, boxes));
}

/** @type {View} */
export const flame = {
  id: 'flame',
  title: 'Flame',
  offered: (run) => run.data('frames').rows.length > 1,
  show(run) {
    const frames = framesOf(run);
    const top =
      frames[Number(state.get('zoom') ?? NaN)] ?? frames.find((frame) => frame.name === run.stage?.name) ?? frames[0];
    const unit = run.data('frames').columns.find(({ key }) => key === 'total')?.unit ?? 'time';
    return column(
      card(
        { title: 'Flame graph', notes: ['Click a frame to zoom in, and one above it to zoom out.'] },
        sized((width) => draw(top, frames[0], unit, width)),
      ),
      tableCard(run.table('flame'), { rows: 10 }),
    );
  },
};
