// Time by layer and op.
import { isLayer, layerTitle } from '../data/layers.js';
import { groupBy, largest, quantile, sumOf } from '../data/run.js';
import * as state from '../state.js';
import { heatScale, mix, opColour, rampLegend, swatch, themed } from '../ui/colours.js';
import { card, classes, column, empty, h, pressable, sized, switcher, withArrowKeys } from '../ui/dom.js';
import * as format from '../ui/format.js';
import { tableCard } from '../ui/table.js';
import { tipped } from '../ui/tooltip.js';

const MAX_ROWS = 40;
const NARROWEST_CELL = 13;
// Half or twice the median is the end of the scale.
const FULL_RATIO = 2;

/** @param {Run} run @param {Part} part */
const hasLayer = (run, part) => isLayer(run.subjects[part.subject]);

/** @param {Run} run @param {Part[]} parts @param {'op' | 'weight'} key @param {string[]} layers */
function rowsOf(run, parts, key, layers) {
  return [...groupBy(parts, (part) => run.subjects[part.subject][key] ?? '')]
    .map(([name, ofRow]) => {
      const byLayer = groupBy(ofRow, (part) => run.subjects[part.subject].layer);
      const cells = layers.map((layer) => sumOf(byLayer.get(layer) ?? []));
      const median = quantile(
        cells.filter((cell) => cell.calls !== 0).map((cell) => cell.total_ns),
        0.5,
      );
      return { name, op: run.subjects[ofRow[0].subject].op ?? '', sum: sumOf(ofRow), cells, median };
    })
    .sort((a, b) => b.sum.total_ns - a.sum.total_ns);
}

/** A row that names each run of blocks, such as `unet.input_blocks`. Nothing if the layers have only numbers.
 * @param {string[]} layers */
function stackNames(layers) {
  const stacks = groupBy(layers, (layer) => layer.replace(/\.?\d+$/, ''));
  const names = [...stacks].map(([name, its]) =>
    h('div', { class: 'stack', title: name, style: `grid-column:span ${its.length}` }, name),
  );
  return [...stacks.keys()].some(Boolean) && [h('div', { class: 'name corner' }), names, h('div')];
}

/** The tensors of what is selected.
 * @param {Run} run */
function selectionCard(run) {
  const matches = run.matches();
  const parts = run.selectedParts().filter((part) => matches?.[part.subject]);
  const rows = [
    ...groupBy(parts, (part) => {
      const { op, tensor, shape, backend } = run.subjects[part.subject];
      return JSON.stringify([op, tensor, shape, backend]);
    }).values(),
  ]
    .map((group) => {
      const { op, tensor, shape, backend } = run.subjects[group[0].subject];
      const sum = sumOf(group);
      return {
        ...sum,
        name: op,
        tensor,
        backend,
        shape: format.shortName('shape', shape ?? ''),
        mean_ns: sum.calls ? sum.total_ns / sum.calls : null,
        gb_per_second: format.rate(sum.bytes, sum.total_ns),
      };
    })
    .sort((a, b) => b.total_ns - a.total_ns);
  /** @type {[string, string, Unit][]} */
  const columns = [
    ['name', 'op', 'text'],
    ['tensor', 'tensor', 'text'],
    ['shape', 'inputs', 'text'],
    ['backend', 'backend', 'text'],
    ['calls', 'calls', 'count'],
    ['total_ns', 'total', 'time'],
    ['share', 'share', 'share'],
    ['mean_ns', 'mean', 'time'],
    ['gb_per_second', 'GB/s', 'number'],
  ];
  return tableCard(
    {
      key: 'selection',
      title: 'In the selection',
      notes: [],
      hidden: false,
      rows,
      columns: columns.map(([key, header, unit]) => ({ key, header, unit })),
    },
    { names: (row) => ({ op: row.name, tensor: row.tensor }), isOn: () => false },
  );
}

/** @type {View} */
export const heatMap = {
  id: 'layers',
  title: 'Layers',
  offered: (run) => run.parts.some((part) => hasLayer(run, part)),
  show(run) {
    const key = state.choice('rows', /** @type {const} */ (['weight', 'op']));
    const relative = state.choice('scale', ['time', 'relative']) === 'relative';
    const parts = run.selectedParts().filter((part) => hasLayer(run, part));
    if (parts.length === 0) return column(empty('No op of this phase belongs to a layer.'));
    const byLayer = groupBy(parts, (part) => run.subjects[part.subject].layer ?? '');
    const layers = [...byLayer.keys()].sort((a, b) => a.localeCompare(b, 'en', { numeric: true }));
    const totals = layers.map((layer) => sumOf(byLayer.get(layer) ?? []));
    const allRows = rowsOf(run, parts, key, layers);
    const rows = allRows.slice(0, MAX_ROWS);
    const hottest = largest(rows, (row) => largest(row.cells, (cell) => cell.total_ns));
    const longest = largest(totals, (total) => total.total_ns);
    const addsUpModels = !run.stage && new Set(run.wholeTable('contexts').rows.map((row) => row.model)).size > 1;
    const matches = run.matches();
    const lit =
      matches &&
      new Set(
        parts
          .filter((part) => matches[part.subject])
          .map((part) => `${run.subjects[part.subject].layer} ${run.subjects[part.subject][key]}`),
      );

    const [neutral, faster, slower] = ['sunken', 'faster', 'slower'].map(themed);
    const colourOf = relative
      ? (/** @type {number} */ at) => mix(neutral, at < 0.5 ? faster : slower, Math.min(Math.abs(2 * at - 1), 1))
      : heatScale();
    /** @param {Sum} sum @returns {[string, Child][]} */
    const about = (sum) => [
      ['total', format.time(sum.total_ns)],
      ['share', format.share(sum.share)],
    ];

    const grid = (/** @type {number} */ width) => {
      const pitch = Math.max((width - 300) / layers.length, NARROWEST_CELL);
      const labelEvery = [1, 2, 4, 8].find((every) => every * pitch >= 22) ?? 8;
      const heads = layers.map((layer, i) =>
        h(
          'div',
          {
            class: classes({ layer: true, dim: !state.fits({ layer }) }),
            role: 'button',
            'aria-label': layerTitle(layer),
            ...pressable(layerTitle(layer), () => state.toggle({ layer })),
            ...tipped(() => [layerTitle(layer), about(totals[i])]),
          },
          h('i', { style: `height:${(48 * totals[i].total_ns) / longest}px` }),
          h('span', {}, i % labelEvery === 0 && layer.match(/\d+$/)?.[0]),
        ),
      );
      const body = rows.map((row) => [
        h(
          'div',
          { class: 'name', title: row.name, onclick: () => state.toggle({ [key]: row.name }) },
          swatch(opColour(row.op)),
          row.name,
        ),
        row.cells.map((cell, i) => {
          const names = { [key]: row.name, layer: layers[i] };
          const ratio = cell.total_ns / row.median;
          const amount = relative ? 0.5 + Math.log(ratio) / Math.log(FULL_RATIO) / 2 : cell.total_ns / hottest;
          return h('div', {
            class: classes({
              cell: true,
              dim: lit && !lit.has(`${layers[i]} ${row.name}`),
              on: state.isSelected(names),
            }),
            style: cell.total_ns > 0 && row.median > 0 ? `background:${colourOf(amount)}` : null,
            role: 'button',
            'aria-label': `${row.name}, ${layerTitle(layers[i])}`,
            'data-value': cell.total_ns,
            ...pressable(`cell ${row.name} ${i}`, () => state.toggle(names)),
            ...tipped(() => [
              `${row.name}, ${layerTitle(layers[i])}`,
              cell.calls === 0
                ? [['calls', 'none']]
                : [
                    ...about(cell),
                    ['calls', format.cell(cell.calls, 'count')],
                    ['against the median layer', format.cell(ratio - 1, 'change')],
                  ],
            ]),
          });
        }),
        h('div', { class: 'total' }, format.time(row.sum.total_ns)),
      ]);
      const cellWidths = `repeat(${layers.length},minmax(${NARROWEST_CELL - 2}px,72px))`;
      return h(
        'div',
        { class: 'scrolls' },
        withArrowKeys(
          h(
            'div',
            {
              class: 'heat',
              style: `grid-template-columns:max-content ${cellWidths} max-content`,
            },
            stackNames(layers),
            h('div', { class: 'name corner' }, 'layer'),
            heads,
            h('div'),
            body,
          ),
          layers.length,
        ),
      );
    };

    return column(
      card(
        {
          title: 'Time by layer',
          tools: [
            switcher('Rows', 'rows', ['weight', 'op'], ['By weight', 'By op']),
            switcher('Colour', 'scale', ['time', 'relative'], ['Time', 'Against other layers']),
          ],
          notes: [
            ...(allRows.length > MAX_ROWS ? [`The ${MAX_ROWS} largest of ${allRows.length} rows are shown.`] : []),
            ...(addsUpModels ? ['This adds up the layers of several models. Pick a phase at the top to see one.'] : []),
          ],
        },
        sized(grid),
        relative
          ? rampLegend('half the median layer', 'twice', colourOf)
          : rampLegend('0', format.time(hottest), colourOf),
      ),
      selectionCard(run),
    );
  },
};
