// Time as a sortable tree, grouped by one key of `report --by` at each level.
import { groupBy, sumOf } from '../data/run.js';
import * as state from '../state.js';
import { GREY, opColour, swatch } from '../ui/colours.js';
import { card, classes, column, empty, h, pressable, replace, switcher, withArrowKeys } from '../ui/dom.js';
import * as format from '../ui/format.js';
import { searchBox } from '../ui/search.js';
import { sorting, tableCell } from '../ui/table.js';

/** @type {Record<string, Key[]>} */
const LEVELS = {
  op: ['op', 'backend', 'shape', 'tensor'],
  weight: ['weight', 'shape', 'tensor'],
  layer: ['layer', 'op', 'tensor'],
  backend: ['backend', 'op', 'shape', 'tensor'],
  shape: ['shape', 'tensor'],
  tensor: ['tensor', 'shape'],
  kernel: ['kernel', 'op', 'shape'],
};
/** @type {Column[]} */
const COLUMNS = [
  { key: 'calls', header: 'calls', unit: 'count' },
  { key: 'total_ns', header: 'total', unit: 'time' },
  { key: 'share', header: 'share', unit: 'shareBar' },
  { key: 'self_ns', header: 'own work', unit: 'time' },
  { key: 'mean_ns', header: 'mean', unit: 'time' },
  { key: 'gb_per_second', header: 'GB/s', unit: 'number' },
  { key: 'gflops_per_second', header: 'GFLOP/s', unit: 'number' },
];
const ROWS_AT_ONCE = 100;

/** By a row's path: whether the user opened or closed it, and how many of its children to show. */
const opened = /** @type {Map<string, boolean>} */ (new Map());
const shownOf = /** @type {Map<string, number>} */ (new Map());

/** @param {Run} run @param {Part[]} parts @param {Key} key */
function childrenOf(run, parts, key) {
  const nameOf = (/** @type {Part} */ { subject }) =>
    run.subjects[subject].kind === 'other' ? run.subjects[subject].name : (run.subjects[subject][key] ?? '');
  return [...groupBy(parts, nameOf)].map(([name, own]) => {
    const sum = sumOf(own);
    return {
      ...sum,
      name,
      parts: own,
      mean_ns: sum.calls ? sum.total_ns / sum.calls : null,
      gb_per_second: format.rate(sum.bytes, sum.total_ns),
      gflops_per_second: format.rate(sum.flops, sum.total_ns),
    };
  });
}

/** @param {Run} run @param {Key[]} levels @param {() => void} redraw */
function treeTable(run, levels, redraw) {
  const order = sorting('tree', '-total_ns');
  const matches = run.matches();
  const found = run.matches([]);
  const all = run.selectedParts().filter((part) => !found || found[part.subject]);
  if (all.length === 0) return empty('Nothing matches.');

  /** @param {Part[]} parts @param {number} depth @param {Names} above @param {string} parent @returns {Child} */
  function rowsOf(parts, depth, above, parent) {
    const key = levels[depth];
    const children = childrenOf(run, parts, key).sort(order.compare);
    const shown = shownOf.get(parent) ?? ROWS_AT_ONCE;
    const rows = children.slice(0, shown).map((child, index) => {
      const first = run.subjects[child.parts[0].subject];
      const isRest = first.kind === 'other';
      const names = { ...above, [key]: child.name };
      const path = `${parent}\n${key} ${child.name}`;
      const matched = matches !== null && child.parts.some((part) => matches[part.subject]);
      const opens = depth + 1 < levels.length && !isRest;
      const leadsOn = levels.slice(depth + 1).some((below) => state.get(below) !== null);
      const isOpen =
        opens &&
        (opened.get(path) ??
          (matches ? matched && (leadsOn || children.length === 1) : index === 0 && depth < levels.length - 2));
      const open = (/** @type {boolean} */ wanted) => opened.set(path, wanted);
      const oneOp = child.parts.every((part) => run.subjects[part.subject].op === first.op);
      const colour = isRest ? GREY : oneOp && first.op ? opColour(first.op) : undefined;
      const text =
        key === 'layer' && /^\d/.test(child.name)
          ? `layer ${child.name}`
          : depth > 0
            ? format.shortName(key, child.name)
            : child.name;
      const row = h(
        'tr',
        {
          class: classes({ on: !isRest && state.isSelected(names), faint: matches && !matched }),
          'aria-level': depth + 1,
          'aria-expanded': opens ? isOpen : null,
          ...pressable(path, () => {
            if (isRest) return;
            open(!isOpen || !state.isSelected(names));
            state.toggle(names);
          }),
        },
        h(
          'td',
          {
            class: 'text',
            'data-key': 'name',
            'data-value': child.name,
            title: text,
            style: `padding-left:${4 + 20 * depth}px`,
          },
          h('i', {
            class: classes({ twisty: true, leaf: !opens, open: isOpen }),
            onclick: (/** @type {Event} */ event) => {
              event.stopPropagation();
              open(!isOpen);
              redraw();
            },
          }),
          (depth === 0 || key === 'op') && colour && swatch(colour),
          text,
        ),
        COLUMNS.map((of) => tableCell(of, /** @type {Record<string, any>} */ (child)[of.key], colour)),
      );
      row.addEventListener('keydown', (event) => {
        if (event.key !== 'ArrowLeft' && event.key !== 'ArrowRight') return;
        event.preventDefault();
        open(event.key === 'ArrowRight');
        redraw();
      });
      return [row, isOpen && rowsOf(child.parts, depth + 1, names, path)];
    });
    return [
      rows,
      children.length > shown &&
        h(
          'tr',
          pressable(`${parent} more`, () => {
            shownOf.set(parent, 4 * shown);
            redraw();
          }),
          h(
            'td',
            { class: 'text link', colspan: COLUMNS.length + 1, style: `padding-left:${26 + 20 * depth}px` },
            `Show more of the other ${format.count(children.length - shown)}`,
          ),
        ),
    ];
  }

  return h(
    'table',
    { class: 'tree', role: 'treegrid', 'data-table': 'tree' },
    h(
      'thead',
      {},
      h('tr', {}, order.header({ key: 'name', header: levels.join(' › '), unit: 'text' }), COLUMNS.map(order.header)),
    ),
    withArrowKeys(h('tbody', {}, rowsOf(all, 0, {}, ''))),
  );
}

/** @type {View} */
export const tree = {
  id: 'tree',
  title: 'Tree',
  offered: (run) => run.parts.some((part) => run.subjects[part.subject].kind !== 'other'),
  show(run) {
    const ops = run.subjects.filter((subject) => subject.kind === 'op');
    const roots = Object.keys(LEVELS).filter(
      (key) =>
        key === 'op' ||
        (key === 'kernel' || key === 'weight'
          ? ops.some((op) => op[key] !== op.op)
          : ops.some((op) => op[LEVELS[key][0]] !== ops[0][LEVELS[key][0]])),
    );
    const box = h('div', { class: 'scrolls' });
    const switches = h('div');
    const draw = () =>
      replace(
        box,
        treeTable(run, LEVELS[state.choice('by', roots)], () => state.set({})),
      );
    const search = searchBox(draw);
    return {
      ...column(card({ title: 'Time as a tree', tools: [search.input, switches] }, box)),
      update() {
        search.update();
        replace(switches, switcher('Group by', 'by', roots));
        draw();
      },
    };
  },
};
