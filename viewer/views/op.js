// What is known of the selected op: how long its calls take, its threads and functions, and how near its roof it is.
import { largest, quantile } from '../data/run.js';
import * as state from '../state.js';
import { linear, multiples, xAxis } from '../ui/axes.js';
import { opColour } from '../ui/colours.js';
import { card, h, sized, svg } from '../ui/dom.js';
import * as format from '../ui/format.js';
import { dataTable } from '../ui/table.js';
import { tipped } from '../ui/tooltip.js';

const [BARS, TOP, BOTTOM, MARGIN] = [48, 16, 130, 24];

/** The lengths of the calls that fit the selection, and what each worker did in those whose threads were timed.
 * @param {Run} run @param {Lane[]} lanes */
function callsOf(run, lanes) {
  const matches = run.matches() ?? [];
  const steps = run.stage && run.selectedSteps();
  /** @type {number[]} */
  const lengths = [];
  /** @type {Map<string, {name: string, work_ns: number, wait_ns: number}>} */
  const workers = new Map();
  for (const lane of lanes.filter(({ holds }) => holds === 'ops' || holds === 'work')) {
    const { starts, ends, subjects } = lane.ops ?? lane;
    const worker = workers.get(lane.label) ?? { name: lane.label, work_ns: 0, wait_ns: 0 };
    for (let i = 0, at = 0; i < starts.length; i++) {
      if (!matches[subjects[i]]) continue;
      while (steps && at < steps.length && steps[at].start_ns + steps[at].duration_ns < starts[i]) at++;
      if (steps && !(steps[at]?.start_ns <= starts[i])) continue;
      if (!lane.work) lengths.push(Math.max(ends[i] - starts[i], 1));
      if (!lane.work?.[i]) continue;
      worker.work_ns += lane.ends[i] - starts[i];
      worker.wait_ns += ends[i] - lane.ends[i];
    }
    if (worker.work_ns > 0) workers.set(lane.label, worker);
  }
  return { lengths, workers: [...workers.values()] };
}

/** On a scale of logarithms, since one op's calls differ by a thousand times between a token and a prompt.
 * @param {number[]} lengths @param {string} colour @param {number} width */
function histogram(lengths, colour, width) {
  const low = Math.log10(lengths.reduce((least, ns) => Math.min(least, ns))) - 0.05;
  const high = Math.log10(largest(lengths, (ns) => ns)) + 0.05;
  const counts = Array(BARS).fill(0);
  for (const ns of lengths) counts[Math.floor((BARS * (Math.log10(ns) - low)) / (high - low))]++;
  const x = linear(low, high, MARGIN, width - MARGIN);
  const edge = (/** @type {number} */ bar) => low + ((high - low) * bar) / BARS;
  const most = largest(counts, (count) => count);
  const factors = high - low > 3 ? [1] : high - low > 0.8 ? [1, 2, 5] : [1, 1.5, 2, 3, 4, 5, 7];
  const ticks = multiples(Math.floor(low), high, 1)
    .flatMap((power) => factors.map((factor) => power + Math.log10(factor)))
    .filter((power) => power >= low && power <= high);
  const median = quantile(lengths, 0.5);
  return svg(
    'svg',
    { width, height: BOTTOM + 24, role: 'img', 'aria-label': 'Lengths of the calls' },
    xAxis(
      ticks.map((power) => [x(power), format.time(10 ** power)]),
      TOP,
      BOTTOM,
    ),
    counts.map((count, bar) => {
      const height = Math.max(((BOTTOM - TOP) * count) / most, 2);
      return (
        count > 0 &&
        svg('rect', {
          'data-calls': count,
          x: x(edge(bar)),
          y: BOTTOM - height,
          width: Math.max(x(edge(1)) - x(edge(0)) - 1, 1),
          height,
          fill: colour,
          ...tipped(() => [
            format.counted(count, 'call'),
            [['each', `${format.time(10 ** edge(bar))} to ${format.time(10 ** edge(bar + 1))}`]],
          ]),
        })
      );
    }),
    svg(
      'text',
      {
        class: 'roof-name',
        x: Math.min(Math.max(x(Math.log10(median)), 50), width - 50),
        y: TOP - 4,
        'text-anchor': 'middle',
      },
      `median ${format.time(median)}`,
    ),
  );
}

/** @type {Column[]} */
const WORKER_COLUMNS = [
  { key: 'name', header: 'thread', unit: 'text' },
  { key: 'work_ns', header: 'worked', unit: 'time' },
  { key: 'wait_ns', header: 'waited for the others', unit: 'time' },
  { key: 'share', header: 'busy', unit: 'shareBar' },
];
const FUNCTION_COLUMNS = ['phase', 'name', 'kernel_family', 'total_ns', 'op_share', 'samples'];
const ROOF_COLUMNS = [
  'phase',
  'shape',
  'calls',
  'total_ns',
  'gb_per_second',
  'gflops_per_second',
  'bound',
  'roof_share',
];

/** @param {Run} run @param {Lane[]} lanes @param {string} op */
export function opCard(run, lanes, op) {
  const { lengths, workers } = callsOf(run, lanes);
  const rows = workers.map((worker) => ({ ...worker, share: worker.work_ns / (worker.work_ns + worker.wait_ns) }));
  const roofline = run.table('roofline');
  const shapes = roofline.rows.filter((row) => state.fits({ op: row.name, shape: `${row.name} ${row.shape}` }));
  const sampledFunctions = run.table('functions');
  const functions = sampledFunctions.rows.filter((row) => row.op === op);
  if (lengths.length === 0 && shapes.length === 0) return null;
  const sampled = run.report.summary.sampled ? ', which are those of the sampled graphs' : '';
  const threadsNote = rows.length > 0 ? ['Threads count only the graphs in which each of them was timed.'] : [];
  return card(
    {
      title: op,
      id: 'op',
      notes:
        lengths.length > 0
          ? [`The histogram counts the timeline's ${format.counted(lengths.length, 'call')}${sampled}.`, ...threadsNote]
          : [],
    },
    h(
      'div',
      { class: 'pair' },
      lengths.length > 0 && sized((width) => histogram(lengths, opColour(op), width)),
      rows.length > 0 &&
        h(
          'div',
          {},
          dataTable(
            { key: 'op_threads', title: '', notes: [], hidden: false, columns: WORKER_COLUMNS, rows },
            { rows: 4 },
          ),
        ),
    ),
    functions.length > 0 &&
      dataTable({ ...sampledFunctions, key: 'op_functions', rows: functions }, { rows: 4, columns: FUNCTION_COLUMNS }),
    shapes.length > 0 && dataTable({ ...roofline, key: 'op_roofs', rows: shapes }, { rows: 4, columns: ROOF_COLUMNS }),
  );
}
