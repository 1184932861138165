// What changed from run A to run B.
import { tableIn } from '../data/payload.js';
import { largest } from '../data/run.js';
import * as state from '../state.js';
import { card, classes, column, facts, h, pressable, switcher, withArrowKeys } from '../ui/dom.js';
import * as format from '../ui/format.js';
import { tableCard } from '../ui/table.js';
import { tipped } from '../ui/tooltip.js';
import { findingsCard, notesOf } from './findings.js';
import { tile } from './overview.js';

const BARS = 12;

/** @typedef {Record<string, any>} Change A row of a diff's table. */

/** @param {Change} row */
const toneOf = (row) => (row.change_low_ns > 0 ? 'slower' : row.change_high_ns < 0 ? 'faster' : 'noise');

/** @param {Change} row @param {string} phase */
const phaseOf = (row, phase) => [phase, row.test].filter(Boolean).join(' ');

/** A diff's rows are named as a run's are, unless they merge ops that only one side fuses.
 * @param {Run} run @param {string} by */
function namesIn(run, by) {
  const key = state.KEYS.find((known) => known === by) ?? 'op';
  const known = new Set(run.subjects.map((subject) => subject[key]));
  return (/** @type {Change} */ row) => {
    const name = key === 'layer' ? row.name.replace(/^layer /, '') : row.name;
    return known.has(name) ? { [key]: name } : null;
  };
}

/** Bars to either side of no change, with their intervals.
 * @param {Change[]} rows @param {(row: Change) => Names | null} namesOf */
function bars(rows, namesOf) {
  // Phases differ greatly in their time per token, so each row is drawn as a share of its own phase's.
  const scaled = rows.map((row) => {
    const perNs = row.change_ns ? row.contribution / row.change_ns : 0;
    return { row, low: row.change_low_ns * perNs, high: row.change_high_ns * perNs };
  });
  const least = -largest(scaled, ({ low }) => -low);
  const whole = largest(scaled, ({ high }) => high) - least || 1;
  /** @param {number} from @param {number} to */
  const between = (from, to) =>
    `left:${(100 * (Math.min(from, to) - least)) / whole}%;width:${(100 * Math.abs(to - from)) / whole}%`;
  return withArrowKeys(
    h(
      'div',
      { class: 'changes' },
      scaled.map(({ row, low, high }, index) => {
        const names = namesOf(row);
        return h(
          'div',
          {
            class: classes({ change: true, [toneOf(row)]: true, on: names && state.isSelected(names) }),
            ...pressable(`change ${index}`, () => names && state.toggle(names)),
            ...tipped(() => [
              row.name,
              [
                ['A', format.time(row.a_ns)],
                ['B', format.time(row.b_ns)],
                ['change', format.cell(row.change, 'change')],
                ['verdict', row.verdict],
                ['A → B', row.detail],
              ],
            ]),
          },
          h('span', { class: 'name' }, row.name, h('small', {}, phaseOf(row, row.phase))),
          h(
            'span',
            { class: 'track' },
            h('i', { class: 'zero', style: between(0, 0) }),
            h('i', { class: 'amount', style: between(0, row.contribution) }),
            h('i', { class: 'interval', style: between(low, high) }),
          ),
          h('b', {}, format.cell(row.contribution, 'change')),
        );
      }),
    ),
  );
}

/** The heading's lines begin with `A: `, `A ran ` or `Both ran `.
 * @param {string[]} heading @returns {[string, string][]} */
const sidesOf = (heading) =>
  heading.slice(1).map((line) => {
    const [, side = '', text = line] = line.match(/^(\w+(?: ran)?):? (.*)$/) ?? [];
    return [side, text];
  });

/** @type {View} */
export const diff = {
  id: 'diff',
  title: 'Diff',
  offered: (run) => run.page.diffs.length > 0,
  show(run) {
    const keys = run.page.diffs.map(({ by }) => by);
    const { by, report } = run.page.diffs[keys.indexOf(state.choice('changes', keys))];
    const [phases, rows, differences] = ['phases', 'rows', 'differences'].map((key) => tableIn(report.tables, key));
    const namesOf = namesIn(run, by);
    return column(
      h(
        'div',
        { class: 'tiles' },
        h('div', { class: 'tile sides' }, facts(sidesOf(report.heading))),
        phases.rows
          .slice(0, 4)
          .map((row) =>
            tile(
              `${phaseOf(row, row.name)}: ${row.verdict}`,
              h('span', { class: toneOf(row) }, format.cell(row.change, 'change')),
              `${format.time(row.a_ns)} → ${format.time(row.b_ns)}`,
            ),
          ),
      ),
      notesOf(report),
      findingsCard(run.page.diffs[0].report, null),
      rows.rows.length > 0 &&
        card(
          {
            title: 'What moved the time per token',
            tools: switcher('Group by', 'changes', keys),
            notes: [
              'A bar is a change as a share of its phase in A, and its line is the 95% interval. Grey is within noise.',
            ],
          },
          bars(rows.rows.slice(0, BARS), namesOf),
        ),
      tableCard(rows, { names: namesOf }),
      tableCard(phases),
      tableCard(differences) || card({ title: differences.title, notes: differences.notes }),
    );
  },
};
