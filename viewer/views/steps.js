// The time of each token or step across the run, divided by op.
import { groupBy, largest, quantile, sumOf } from '../data/run.js';
import * as state from '../state.js';
import { linear, multiples, roundStep, yAxis } from '../ui/axes.js';
import { legend, opColour, swatch } from '../ui/colours.js';
import { card, h, sized, svg } from '../ui/dom.js';
import * as format from '../ui/format.js';
import { hideTip, showTip } from '../ui/tooltip.js';

const [LEFT, TOP, BOTTOM, HEIGHT] = [62, 12, 186, 212];
const [NARROWEST_BAR, WIDEST_BAR] = [3, 56];

/** Zooms the timeline to a step, and sums it up.
 * @param {Step} step @returns {Changes} */
export function stepLink({ start_ns, duration_ns }) {
  const margin = duration_ns * 0.03 + 1;
  return {
    view: 'timeline',
    time: state.stretchText([start_ns - margin, start_ns + duration_ns + margin]),
    range: state.stretchText([start_ns, start_ns + duration_ns]),
    span: null,
  };
}

/** @param {Step} step @returns {[string, Child][]} */
export const stepFacts = (step) => [
  ['time', format.time(step.duration_ns)],
  ['tokens', (step.tokens ?? 1) > 1 && `${format.count(step.tokens ?? 0)}, ${format.time(step.unit_ns)} each`],
  ['depth', format.cell(step.depth, 'count')],
];

/** Where there are more steps than room, each bar is the slowest of its neighbours.
 * @param {Step[]} steps @param {number} most */
function barsOf(steps, most) {
  const together = Math.ceil(steps.length / most);
  /** @type {Step[]} */
  const bars = [];
  steps.forEach((step, i) => {
    const last = bars[bars.length - 1];
    if (i % together === 0) bars.push(step);
    else if (step.unit_ns > last.unit_ns) bars[bars.length - 1] = step;
  });
  return bars;
}

/** For each phase, the share of its time that each of the ops has.
 * @param {Run} run @param {string[]} ops */
function sharesByStage(run, ops) {
  return new Map(
    [...groupBy(run.parts, (part) => part.stage)].map(([stage, parts]) => {
      const ofOp = groupBy(parts, (part) => run.subjects[part.subject].op);
      const whole_ns = sumOf(parts).total_ns;
      return [stage, ops.map((op) => sumOf(ofOp.get(op) ?? []).total_ns / whole_ns)];
    }),
  );
}

/** @param {Run} run @param {Step} step @param {string[]} ops */
const lacksSample = (run, step, ops) =>
  run.report.summary.sampled && ops.reduce((sum, op) => sum + (step[`op:${op}`] ?? 0), 0) < step.unit_ns / 100;

/** @param {Run} run @param {Step[]} steps @param {string[]} ops @param {number} width */
function chart(run, steps, ops, width) {
  const bars = barsOf(steps, Math.max(Math.floor((width - LEFT) / NARROWEST_BAR), 1));
  const pitch = Math.min((width - LEFT) / bars.length, WIDEST_BAR);
  const thickness = pitch - (pitch > 12 ? 2 : pitch > 4 ? 1 : 0);
  // A few slow steps must not flatten the rest. They are cut off, and marked.
  const usual = quantile(
    bars.map((step) => step.unit_ns),
    0.95,
  );
  const highest = Math.max(
    Math.min(
      largest(bars, (step) => step.unit_ns),
      2 * usual,
    ),
    1,
  );
  const y = linear(0, highest, BOTTOM, TOP);

  const [outlines, paleOutlines] = [0, 1].map(() => [...ops, ''].map(() => ''));
  const shares = sharesByStage(run, ops);
  let cutOff = '';
  bars.forEach((step, i) => {
    const x = LEFT + i * pitch;
    const isPale = lacksSample(run, step, ops);
    const times = ops.map((op, layer) =>
      isPale ? step.unit_ns * (shares.get(step.stage)?.[layer] || 0) : (step[`op:${op}`] ?? 0),
    );
    let below = 0;
    for (let layer = 0; layer <= ops.length; layer++) {
      const above = Math.min(below + (times[layer] ?? Infinity), step.unit_ns, highest);
      (isPale ? paleOutlines : outlines)[layer] += `M${x},${y(below)}V${y(above)}h${thickness}V${y(below)}z`;
      below = above;
    }
    if (step.unit_ns > highest) cutOff += `M${x + thickness / 2 - 4},${TOP - 3}l4,-6l4,6z`;
  });

  let labelledUntil = 0;
  const labels = bars.map((step, i) => {
    if (i > 0 && bars[i - 1].stage === step.stage) return null;
    const x = LEFT + i * pitch;
    const end = bars.findIndex((other, at) => at > i && other.stage !== step.stage);
    const { name } = run.stages[step.stage];
    const room = LEFT + (end < 0 ? bars.length : end) * pitch;
    const fits = x >= labelledUntil && (room - x > 6.5 * name.length || (end < 0 && x + 6.5 * name.length < width));
    if (fits) labelledUntil = x + 6.5 * name.length;
    return [
      svg('path', { class: 'axis', d: `M${x},${BOTTOM + 3}v4H${room - 2}v-4` }),
      fits && svg('text', { class: 'tick', x, y: BOTTOM + 21 }, name),
    ];
  });

  const cursor = svg('rect', { class: 'cursor', y: TOP, height: BOTTOM - TOP, width: 0 });
  let current = -1;
  /** @param {number} index @param {number} [pointerY] */
  const point = (index, pointerY) => {
    const step = bars[(current = index)];
    cursor.setAttribute('width', String(step ? thickness : 0));
    if (!step) return hideTip();
    cursor.setAttribute('x', String(LEFT + index * pitch));
    const box = figure.getBoundingClientRect();
    const times = ops.map(
      (op) =>
        /** @type {[string, Child]} */ ([
          op,
          step[`op:${op}`] ? [swatch(opColour(op)), format.time(step[`op:${op}`] ?? 0)] : null,
        ]),
    );
    return showTip(box.left + LEFT + (index + 1) * pitch, pointerY ?? box.top, [
      `${run.stages[step.stage].name} ${format.count(step.number)}`,
      [...stepFacts(step), ...times],
    ]);
  };
  const go = () => bars[current] && state.set(stepLink(bars[current]));
  /** @param {MouseEvent} event */
  const pointAt = (event) =>
    point(Math.floor((event.clientX - figure.getBoundingClientRect().left - LEFT) / pitch), event.clientY);
  /** @type {SVGElement} */
  const figure = svg(
    'svg',
    {
      class: 'steps',
      'data-steps': steps.length,
      width,
      height: HEIGHT,
      tabindex: 0,
      role: 'application',
      'aria-label': 'Time of each step. Arrows choose one, and Enter shows it in the timeline.',
      onpointermove: pointAt,
      onpointerleave: () => point(-1),
      onclick: (/** @type {MouseEvent} */ event) => {
        pointAt(event);
        go();
      },
      onkeydown: (/** @type {KeyboardEvent} */ { key }) => {
        const move = { ArrowLeft: -1, ArrowRight: 1 }[key];
        if (move) point(Math.min(Math.max(current + move, 0), bars.length - 1));
        if (key === 'Enter') go();
      },
    },
    yAxis(
      multiples(0, highest, roundStep(highest / 5)).map((ns) => [y(ns), ns ? format.time(ns) : '0']),
      LEFT,
      width,
    ),
    [outlines, paleOutlines].map((paths) =>
      paths.map((d, layer) =>
        svg('path', {
          d,
          fill: layer < ops.length ? opColour(ops[layer]) : 'var(--frame)',
          'fill-opacity': paths === paleOutlines ? 0.45 : null,
          class: state.fits({ op: ops[layer] }) ? null : 'dim',
        }),
      ),
    ),
    svg('path', { d: cutOff, fill: 'var(--muted)' }),
    labels,
    cursor,
  );
  return figure;
}

/** @param {Run} run */
export function stepsCard(run) {
  const steps = run.selectedSteps();
  if (steps.length < 2) return null;
  const table = run.data('steps');
  /** @param {string} op */
  const totalOf = (op) => steps.reduce((sum, step) => sum + (step[`op:${op}`] ?? 0), 0);
  const ops = table.columns
    .filter(({ key }) => key.startsWith('op:'))
    .map(({ key }) => key.slice(3))
    .filter(totalOf)
    .sort((a, b) => totalOf(b) - totalOf(a));
  const noun = steps.some((step) => step.tokens) ? 'token' : 'step';
  const hasPale = steps.some((step) => lacksSample(run, step, ops));
  /** @type {[string, string][]} */
  const colours = ops.map((op) => [op, opColour(op)]);
  return card(
    {
      title: `Time per ${noun}`,
      id: 'steps',
      tools: legend([...colours, ['the rest', 'var(--frame)']]),
      notes: table.notes,
    },
    sized((width) => {
      const crowded = steps.length * NARROWEST_BAR > width - LEFT;
      const hint = [
        crowded && 'Each bar is the slowest of its neighbours. ',
        hasPale && "A pale bar's ops were not sampled, so it is divided as its whole phase is. ",
        'Click a bar to see it in the timeline.',
      ];
      return [chart(run, steps, ops, width), h('p', { class: 'note' }, hint)];
    }),
  );
}
