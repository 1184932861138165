// A server's requests: a lane for each slot, the latency over time, and the ops of the one that is chosen.
import { lanesOf } from '../data/lanes.js';
import { sumRange } from '../data/ranges.js';
import { groupBy, largest } from '../data/run.js';
import * as state from '../state.js';
import { linear, multiples, roundStep, xAxis } from '../ui/axes.js';
import { GREY, legend, PALETTE } from '../ui/colours.js';
import {
  card,
  classes,
  column,
  facts,
  h,
  pressable,
  sized,
  stateLink,
  svg,
  switcher,
  withArrowKeys,
} from '../ui/dom.js';
import * as format from '../ui/format.js';
import { dataTable, tableCard } from '../ui/table.js';
import { tipped } from '../ui/tooltip.js';
import { findingsCard } from './findings.js';

/** @typedef {Record<string, any>} Request A row of the table `requests`. */

const [LABELS, TOP, LANE, BAR, QUEUE_ROWS, GAP, LATENCY, AXIS] = [78, 4, 38, 22, 3, 26, 120, 24];
// In pixels. A narrower request has only the colour of its largest part.
const NARROWEST_DIVIDED = 6;
const ZOOMS = ['1', '4', '16', '64'];
const [BLUE, ORANGE, GREEN, PINK, YELLOW, SKY, , VERMILION] = PALETTE;

/** With the queue, they add up to a request's total.
 * @type {[key: string, name: string, colour: string][]} */
const PARTS = [
  ['prefill_ns', 'prefill', ORANGE],
  ['stalled_ns', 'stalled by other prompts', VERMILION],
  ['decode_ns', 'decode', BLUE],
  ['drafting_ns', 'drafting', SKY],
  ['sampling_ns', 'sampling', GREEN],
  ['shift_ns', 'context shifts', PINK],
  ['reply_ns', 'reply', YELLOW],
];

/** A log's requests have no start.
 * @param {Run} run @returns {Request[]} */
const requestsOf = (run) => run.wholeTable('requests').rows.filter((request) => request.start_ns !== null);

/** @param {Request} request */
const arrivalOf = (request) => request.start_ns - (request.queue_ns ?? 0);
/** @param {Request} request */
const endOf = (request) => arrivalOf(request) + request.total_ns;
/** As the client felt it.
 * @param {Request} request */
const firstTokenOf = (request) => request.first_token_ns && request.first_token_ns + (request.queue_ns ?? 0);

/** @param {Request} request @returns {[string, Child][]} */
const sizesOf = (request) => [
  ['total', format.time(request.total_ns)],
  ['first token after', format.cell(firstTokenOf(request), 'time')],
  ['prompt', request.prompt_tokens !== null && format.counted(request.prompt_tokens, 'token')],
  ['from the cache', request.cached_tokens > 0 && format.counted(request.cached_tokens, 'token')],
  ['generated', request.generated_tokens !== null && format.counted(request.generated_tokens, 'token')],
  ['outcome', request.outcome !== 'answered' && request.outcome],
];

/** @param {Request} request @returns {[string, Child][]} */
const partsOf = (request) =>
  [['queue_ns', 'queue'], ...PARTS].map(([key, name]) => [name, request[key] > 0 && format.time(request[key])]);

/** @param {Request} request */
const isChosen = (request) => state.get('request') === String(request.request);

/** @param {Request} request */
const choose = (request) => state.set({ request: isChosen(request) ? null : request.request, at: 'request' });

/** @param {Request} request @param {string} id */
const marks = (request, id) => ({
  role: 'button',
  'aria-label': `request ${request.request}`,
  ...pressable(`${id} ${request.request}`, () => choose(request)),
  ...tipped(() => [`Request ${request.request}`, [...sizesOf(request), ...partsOf(request)]]),
});

/** Its wait in the queue is a line below, since the slot was then still another's.
 * @param {Request} request @param {number} place Among the slot's requests.
 * @param {(ns: number) => number} x @param {number} y */
function requestBar(request, place, x, y) {
  const [left, right] = [x(request.start_ns), x(endOf(request))];
  const width = Math.max(right - left - 1, 1);
  const present = PARTS.filter(([key]) => request[key] > 0);
  const largestPart = [...present].sort(([a], [b]) => request[b] - request[a]).slice(0, 1);
  const drawn = width < NARROWEST_DIVIDED ? largestPart : present;
  const drawnNs = drawn.reduce((sum, [key]) => sum + request[key], 0);
  let at = left;
  const queued = left - x(arrivalOf(request));
  return svg(
    'g',
    { class: classes({ request: true, on: isChosen(request) }), ...marks(request, 'request') },
    queued >= 1 &&
      svg('rect', {
        'data-part': 'queue_ns',
        x: left - queued,
        y: y + BAR + 2 + 4 * (place % QUEUE_ROWS),
        width: queued,
        height: 3,
        fill: GREY,
      }),
    drawn.map(([key, , fill]) => {
      const across = (width * request[key]) / drawnNs;
      return svg('rect', { 'data-part': key, x: (at += across) - across, y, width: across, height: BAR, fill });
    }),
    svg('rect', { class: 'outline', x: left, y, width, height: BAR }),
  );
}

/** @param {Request[]} requests @param {number} room */
function chart(requests, room) {
  const several = new Set(requests.map((request) => request.context)).size > 1;
  const slots = [
    ...groupBy(
      [...requests].sort((a, b) => a.context - b.context || a.sequence - b.sequence || a.start_ns - b.start_ns),
      (request) => `${several ? `${request.context}: ` : ''}slot ${request.sequence ?? '?'}`,
    ),
  ];
  const width = (room - LABELS) * Number(state.choice('magnify', ZOOMS));
  const from = requests.reduce((least, request) => Math.min(least, arrivalOf(request)), Infinity);
  const to = Math.max(largest(requests, endOf), from + 1);
  const x = linear(from, to, 6, width - 6);
  const latencyTop = TOP + slots.length * LANE + GAP;
  const bottom = latencyTop + LATENCY;
  const longest = Math.max(
    largest(requests, (request) => request.total_ns),
    1,
  );
  const levelStep = roundStep(longest / 3.5);
  const highest = Math.ceil(longest / levelStep) * levelStep;
  const y = linear(0, highest, bottom, latencyTop);
  const levels = multiples(0, highest, levelStep);
  const step = roundStep(((to - from) * 130) / width);
  /** @param {number} level @param {string} text */
  const label = (level, text) =>
    svg('text', { class: 'tick', x: LABELS - 8, y: level + 4, 'text-anchor': 'end' }, text);

  const dots = requests.map((request) =>
    svg(
      'g',
      {
        class: classes({ latency: true, on: isChosen(request) }),
        ...marks(request, 'latency'),
        tabindex: null,
        'data-focus': null,
      },
      firstTokenOf(request) &&
        svg('circle', { class: 'first', cx: x(arrivalOf(request)), cy: y(firstTokenOf(request)), r: 3 }),
      svg('circle', { cx: x(arrivalOf(request)), cy: y(request.total_ns), r: 3.5 }),
    ),
  );
  const ticks = multiples(from, to, step).filter((ns) => x(ns) > 24 && x(ns) < width - 24);
  return h(
    'div',
    { class: 'requests' },
    svg(
      'svg',
      { width: LABELS, height: bottom + AXIS, 'aria-hidden': true },
      slots.map(([name], lane) => label(TOP + lane * LANE + BAR / 2, name)),
      label(latencyTop - 18, 'latency'),
      levels.map((ns) => label(y(ns), ns === 0 ? '0' : format.time(ns))),
    ),
    h(
      'div',
      { class: 'scrolls' },
      withArrowKeys(
        svg(
          'svg',
          { width, height: bottom + AXIS, role: 'group', 'aria-label': 'Requests by slot' },
          xAxis(
            ticks.map((ns) => [x(ns), format.moment(ns, step, to)]),
            TOP,
            bottom,
          ),
          levels.map((ns) => svg('line', { class: 'grid', x1: 0, x2: width, y1: y(ns), y2: y(ns) })),
          slots.map(([, its], lane) => its.map((request, place) => requestBar(request, place, x, TOP + lane * LANE))),
          dots,
        ),
      ),
    ),
  );
}

/** @param {Run} run @param {Request[]} requests */
function chartCard(run, requests) {
  const present = PARTS.filter(([key]) => requests.some((request) => request[key] > 0));
  /** @type {[string, string][]} */
  const queue = requests.some((request) => request.queue_ns > 0) ? [['queue', GREY]] : [];
  return card(
    {
      title: format.counted(requests.length, 'request'),
      tools: switcher(
        'Zoom',
        'magnify',
        ZOOMS,
        ZOOMS.map((factor) => `${factor}×`),
      ),
      notes: [
        "Click a request to see its ops. A bar's parts are its sums, and not the order in which they came.",
        "A grey line is a wait in the queue, and ends where its request's bar begins.",
        "A dot is a request's total time, and a ring the time to its first token. Both include the queue.",
        ...run.wholeTable('requests').notes,
      ],
    },
    legend([...queue, ...present.map(([, name, colour]) => /** @type {[string, string]} */ ([name, colour]))]),
    sized((width) => chart(requests, width)),
  );
}

/** @type {Column[]} */
const OP_COLUMNS = [
  { key: 'name', header: 'op', unit: 'text' },
  { key: 'backend', header: 'backend', unit: 'text' },
  { key: 'calls', header: 'calls', unit: 'count' },
  { key: 'total_ns', header: 'total', unit: 'time' },
  { key: 'share', header: 'of these ops', unit: 'shareBar' },
];

/** @param {Run} run @param {Request} request @param {Lane[]} lanes */
function requestCard(run, request, lanes) {
  /** @type {Stretch} */
  const stretch = [request.start_ns, endOf(request)];
  const ops = sumRange(run, lanes, stretch, null).filter((row) => row.kind === 'op');
  const opsNs = ops.reduce((sum, row) => sum + row.total_ns, 0);
  const rows = ops.map((row) => ({ ...row, share: row.total_ns / opsNs }));
  const time = state.stretchText(stretch);
  const sampled = run.report.summary.sampled ? ' Only those of sampled graphs are counted.' : '';
  return card(
    {
      title: `Request ${request.request}`,
      id: 'request',
      tools: stateLink(
        { view: 'timeline', time, range: time, span: null },
        { class: 'button' },
        'Show in the timeline',
      ),
      notes: [
        ops.length > 0
          ? `These ops ran while it had its slot, in batches that it shared with other requests.${sampled}`
          : 'The page holds no op of this stretch, since none of its graphs was sampled or kept.',
      ],
    },
    h(
      'div',
      { class: 'fact-groups' },
      facts([...sizesOf(request), ['started at', request.started_at]]),
      facts([...partsOf(request), ['stalled longest by', request.stalled_by && `request ${request.stalled_by}`]]),
    ),
    ops.length > 0 &&
      dataTable(
        { key: 'request_ops', title: '', notes: [], hidden: false, columns: OP_COLUMNS, rows },
        { rows: 8, names: (row) => ({ op: row.op }) },
      ),
  );
}

/** @type {View} */
export const requests = {
  id: 'requests',
  title: 'Requests',
  // A program that serves no clients has requests too, such as the prompts of llama-cli, but they wait for nothing.
  offered: (run) => !run.wholeTable('slowest_requests').hidden && requestsOf(run).length > 0,
  show(run) {
    const all = requestsOf(run);
    const chosen = all.find(isChosen);
    /** @param {Child} details */
    const around = (details) =>
      column(
        chartCard(run, all),
        details,
        findingsCard(run.report, run),
        tableCard(run.wholeTable('request_times')),
        tableCard(run.wholeTable('slowest_requests'), { rows: 8, press: choose, isOn: isChosen }),
        tableCard(run.wholeTable('speculation')),
      );
    return chosen ? lanesOf(run).then((lanes) => around(requestCard(run, chosen, lanes))) : around(null);
  },
};
