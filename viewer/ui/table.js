// Any of the report's tables, sortable by each column.
import * as state from '../state.js';
import { opColour, swatch } from './colours.js';
import { card, classes, h, pressable, withArrowKeys } from './dom.js';
import * as format from './format.js';

/** @typedef {Record<string, any>} TableRow */
/** @typedef {{rows?: number, columns?: string[], names?: (row: TableRow) => Names | null, tools?: Child,
 *   press?: (row: TableRow) => void, isOn?: (row: TableRow) => boolean}} Options */

const DEFAULT_ROWS = 15;
const collator = new Intl.Collator('en', { numeric: true });

/** What a row of one of the report's tables stands for.
 * @type {Record<string, (row: TableRow) => Names | null>} */
const NAMES_OF_ROW = {
  rows: (row) => (row.kind === 'op' || row.kind === 'copy' ? { op: row.name } : null),
  weights: (row) => ({ weight: row.name }),
  compute: (row) => ({ op: row.name }),
  roofline: (row) => ({ op: row.name, shape: `${row.name} ${row.shape}` }),
  growth: (row) => (row.name.startsWith('(') ? null : { op: row.name }),
  cpu_ops: (row) => ({ op: row.name }),
};

/** The sort order is in the state, as a column's key with a minus if it is descending.
 * @param {string} id @param {string} fallback */
export function sorting(id, fallback = '') {
  const order = state.get(`sort.${id}`) ?? fallback;
  const sign = order.startsWith('-') ? -1 : 1;
  const key = order.replace(/^-/, '');
  return {
    /** Unknown values go last.
     * @param {TableRow} a @param {TableRow} b */
    compare(a, b) {
      const [x, y] = [a[key] ?? null, b[key] ?? null];
      if (x === null || y === null) return Number(x === null) - Number(y === null);
      return sign * (typeof x === 'number' && typeof y === 'number' ? x - y : collator.compare(x, y));
    },
    /** @param {Column} column */
    header(column) {
      const descends = column.key === key ? sign > 0 : column.unit !== 'text';
      return h(
        'th',
        {
          class: column.unit,
          scope: 'col',
          'aria-sort': column.key === key ? (sign > 0 ? 'ascending' : 'descending') : null,
        },
        h(
          'button',
          {
            'data-focus': `sort ${id} ${column.key}`,
            onclick: () => state.set({ [`sort.${id}`]: (descends ? '-' : '') + column.key }),
          },
          column.header || column.key,
        ),
      );
    },
  };
}

/** @param {Column} column @param {Cell} value @param {string} colour Of a bar. @param {Child} before */
export function tableCell(column, value, colour = 'var(--accent)', before = null) {
  const text = format.cell(value, column.unit);
  const content =
    column.unit === 'shareBar' && typeof value === 'number'
      ? [h('span', {}, text), h('i', { class: 'bar' }, h('i', { style: `width:${100 * value}%;background:${colour}` }))]
      : text || h('span', { class: 'unknown' }, value === '' ? '' : '–');
  return h(
    'td',
    {
      class: column.unit,
      'data-key': column.key,
      'data-value': value,
      title: text.length > 40 ? text : null,
    },
    before,
    content,
  );
}

/** @param {Table} table @param {Options} options */
export function dataTable(table, options = {}) {
  const columns = table.columns.filter(
    (column) =>
      (options.columns?.includes(column.key) ?? !column.hidden) && table.rows.some((row) => row[column.key] !== null),
  );
  const order = sorting(table.key);
  const namesOf = options.names ?? NAMES_OF_ROW[table.key] ?? (() => null);
  const limit = options.rows ?? DEFAULT_ROWS;
  const showsAll = state.get(`all.${table.key}`) !== null;
  const rows = [...table.rows].sort(order.compare).slice(0, showsAll ? Infinity : limit);

  const body = rows.map((row, index) => {
    const names = namesOf(row);
    const colour = names?.op || String(row.name).startsWith('(') ? opColour(names?.op ?? row.name) : undefined;
    const { press } = options;
    const action = press ? () => press(row) : names && (() => state.toggle(names));
    const isOn =
      options.isOn?.(row) ??
      (names && state.fits(names) && state.KEYS.some((key) => key in names && state.get(key) !== null));
    return h(
      'tr',
      { class: classes({ on: isOn }), ...(action && pressable(`${table.key} ${index}`, action)) },
      columns.map((column) =>
        tableCell(column, row[column.key], colour, column.key === 'name' && colour && swatch(colour)),
      ),
    );
  });
  return [
    h(
      'div',
      { class: 'scrolls' },
      h(
        'table',
        { 'data-table': table.key, class: classes({ few: columns.length < 3 }) },
        h('thead', {}, h('tr', {}, columns.map(order.header))),
        withArrowKeys(h('tbody', {}, body)),
      ),
    ),
    table.rows.length > limit &&
      h(
        'button',
        {
          class: 'more',
          'data-focus': `all ${table.key}`,
          onclick: () => state.set({ [`all.${table.key}`]: showsAll ? null : 1 }),
        },
        showsAll ? 'Show fewer' : `Show all ${format.count(table.rows.length)}`,
      ),
  ];
}

/** Nothing if the table has no rows.
 * @param {Table} table @param {Options} options */
export const tableCard = (table, options = {}) =>
  table.rows.length > 0 &&
  card({ title: table.title, id: table.key, notes: table.notes, tools: options.tools }, dataTable(table, options));
