// The answer first: totals, findings, requests, phases, the time of each token, and the largest ops.
import { lanesOf } from '../data/lanes.js';
import * as state from '../state.js';
import { column, h } from '../ui/dom.js';
import * as format from '../ui/format.js';
import { tableCard } from '../ui/table.js';
import { findingsCard, notesOf } from './findings.js';
import { opCard } from './op.js';
import { stepsCard } from './steps.js';

const MAX_RATE_TILES = 3;

/** @param {string} label @param {Child} value @param {Child} remark */
export const tile = (label, value, remark = null) =>
  h('div', { class: 'tile' }, h('span', {}, label), h('p', {}, h('b', {}, value), remark && h('small', {}, remark)));

/** @param {Run} run */
function tiles(run) {
  const { summary } = run.report;
  const rated = run
    .wholeTable('phases')
    .rows.filter((row) => row.tokens_per_second && row.name !== 'warmup')
    .sort((a, b) => b.total_ns - a.total_ns)
    .slice(0, MAX_RATE_TILES);
  const peak = run.wholeTable('memory').rows[0];
  return h(
    'div',
    { class: 'tiles' },
    rated.map((row) =>
      tile(run.stageOf(row.name, row.context)?.name ?? row.name, format.number(row.tokens_per_second), 'tokens/s'),
    ),
    summary.until_ns > 0 &&
      tile('window', format.time(summary.until_ns - summary.from_ns), `from ${format.time(summary.from_ns)}`),
    summary.wall_ns > 0 &&
      tile(
        'wall time',
        format.time(summary.wall_ns),
        summary.exit_status ? `exit status ${summary.exit_status}` : null,
      ),
    summary.graph_ns > 0 &&
      tile(
        'in graphs',
        format.time(summary.graph_ns),
        summary.graph_count > 0 && format.counted(summary.graph_count, 'graph'),
      ),
    summary.op_count > 0 && tile('ops', format.count(summary.op_count), summary.sampled && 'sampled'),
    summary.kernel_count > 0 &&
      tile('in kernels', format.time(summary.kernel_ns), format.counted(summary.kernel_count, 'kernel')),
    peak && tile(`${peak.backend} memory`, format.bytes(peak.total_bytes), 'at most'),
  );
}

/** @param {Run} run @param {Child} selected The card of the selected op. */
function cards(run, selected) {
  /** @param {Record<string, any>} row */
  const stageOf = (row) => run.stageOf(row.name, row.context);
  const products = run.table('weights');
  const where = new Set(products.rows.map((row) => row.backend)).size > 1 ? 'backend' : 'type';
  const rate = run.stages.some(({ name }) => name.startsWith('decode')) ? 'gb_per_second' : 'gflops_per_second';
  // Half of the page's width holds no more than these.
  const rates = run.stage ? ['gb_per_second', 'gflops_per_second'] : ['phase', rate];
  const weights = tableCard(products, { rows: 8, columns: ['name', where, 'total_ns', 'share', ...rates] });
  const rows = run.table('rows');
  const backends = new Set(rows.rows.map((row) => row.backend).filter(Boolean));
  const brief = ['name', backends.size > 1 ? 'backend' : 'mean_ns', 'calls', 'total_ns', 'share'];
  return column(
    tiles(run),
    notesOf(run.report),
    findingsCard(run.report, run),
    ['request_times', 'slowest_requests', 'speculation']
      .map((key) => run.wholeTable(key))
      .map((table) => !table.hidden && tableCard(table, { rows: 8 })),
    stepsCard(run),
    h(
      'div',
      { class: 'pair' },
      !rows.hidden && tableCard(rows, weights ? { rows: 8, columns: brief } : { rows: 12 }),
      weights,
    ),
    selected,
    (run.stages.length > 1 || !run.wholeTable('phases').hidden) &&
      tableCard(run.wholeTable('phases'), {
        press: (row) => state.set({ phase: stageOf(row) === run.stage ? null : stageOf(row)?.name }),
        isOn: (row) => run.stage !== null && stageOf(row) === run.stage,
      }),
    [run.wholeTable('stages'), run.table('token_time')].map((table) => !table.hidden && tableCard(table)),
  );
}

/** @type {View} */
export const overview = {
  id: 'overview',
  title: 'Overview',
  offered: () => true,
  show(run) {
    const op = state.get('op');
    if (op === null || run.stored.lanes.length === 0) return cards(run, op && opCard(run, [], op));
    return lanesOf(run).then((lanes) => cards(run, opCard(run, lanes, op)));
  },
};
