// Every table of the report, whatever it is, and what was run.
import { card, column, facts, h, stateLink } from '../ui/dom.js';
import * as format from '../ui/format.js';
import { tableCard } from '../ui/table.js';

/** @param {Run} run */
function about(run) {
  const { summary, heading } = run.report;
  /** @param {unknown} value @returns {string} */
  const text = (value) =>
    Array.isArray(value)
      ? value.join(' ')
      : value && typeof value === 'object'
        ? Object.entries(value)
            .map((pair) => pair.join(' '))
            .join(', ')
        : String(value ?? '');
  const pairs = Object.entries(summary).map(([key, value]) => {
    const unit = key.endsWith('_ns') ? 'time' : key.endsWith('_bytes') ? 'bytes' : 'count';
    const shown =
      typeof value === 'number'
        ? format.cell(value, unit)
        : value === true
          ? 'yes'
          : value === false
            ? 'no'
            : text(value);
    return /** @type {[string, Child]} */ ([key.replace(/_(ns|bytes)$/, '').replaceAll('_', ' '), shown]);
  });
  return card(
    { title: 'The run', id: 'summary' },
    facts([['file', run.stored.name], ['setup', heading.slice(1, -1).join(' · ')], ...pairs]),
  );
}

/** @type {View} */
export const tables = {
  id: 'tables',
  title: 'Tables',
  offered: () => true,
  show(run) {
    const shown = run.report.tables
      .map(({ key }) => run.table(key))
      .filter((table) => table.title && table.rows.length > 0 && (!table.hidden || table.key === 'contexts'));
    const entries = [...shown, { key: 'summary', title: 'The run' }].map(({ key, title }) => {
      const link = stateLink({ at: key }, { 'data-focus': `to ${key}` }, title);
      link.addEventListener('click', () => document.querySelector('.evidence')?.scrollIntoView());
      return link;
    });
    return {
      element: h(
        'div',
        { class: 'with-contents' },
        h('nav', { 'aria-label': 'Tables' }, entries),
        column(
          shown.map((table) => tableCard(table)),
          about(run),
        ).element,
      ),
    };
  },
};
