// What each backend holds over time, and the tables about memory.
import { countUpTo } from '../data/lanes.js';
import { groupBy, largest } from '../data/run.js';
import * as state from '../state.js';
import { linear, multiples, roundStep, xAxis, yAxis } from '../ui/axes.js';
import { legend, PALETTE, swatch } from '../ui/colours.js';
import { card, column, h, sized, svg } from '../ui/dom.js';
import * as format from '../ui/format.js';
import { tableCard } from '../ui/table.js';
import { hideTip, showTip } from '../ui/tooltip.js';

const [LEFT, TOP, BOTTOM, HEIGHT] = [66, 10, 190, 214];

/** @typedef {{key: string, header: string, colour: string}} Role */

/** @param {Run} run @param {Record<string, any>[]} levels @param {Role[]} roles @param {number} width */
function chart(run, levels, roles, width) {
  const times = levels.map((level) => level.time_ns);
  const { summary } = run.report;
  const start = summary.from_ns ?? 0;
  const end = Math.max(summary.until_ns ?? summary.wall_ns, times[times.length - 1], start + 1);
  const length = end - start;
  const peak = Math.max(
    largest(levels, (level) => level.total_bytes),
    1,
  );
  const [x, y] = [linear(start, end, LEFT, width - 16), linear(0, peak * 1.05, BOTTOM, TOP)];
  // From the top of the stack down, each drawn over the one before.
  const areas = roles
    .map((role, i) => {
      const height = (/** @type {Record<string, any>} */ level) =>
        roles.slice(0, i + 1).reduce((sum, { key }) => sum + level[key], 0);
      const outline = levels.map((level) => `H${x(level.time_ns).toFixed(1)}V${y(height(level)).toFixed(1)}`).join('');
      return svg('path', { fill: role.colour, d: `M${x(times[0])},${BOTTOM}${outline}H${x(end)}V${BOTTOM}z` });
    })
    .reverse();
  const unit = 1024 ** Math.floor(Math.log(peak) / Math.log(1024));
  const step = roundStep(length / Math.max(width / 110, 2));
  const range = state.stretch('range');
  const cursor = svg('rect', { fill: 'var(--text)', y: TOP, height: BOTTOM - TOP, width: 0 });
  /** @param {MouseEvent} event */
  const timeAt = (event) => linear(LEFT, width - 16, start, end)(event.clientX - figure.getBoundingClientRect().left);
  /** @type {SVGElement} */
  const figure = svg(
    'svg',
    {
      class: 'steps',
      width,
      height: HEIGHT,
      role: 'img',
      'aria-label': `Memory over time, at most ${format.bytes(peak)}`,
      onpointermove: (/** @type {PointerEvent} */ event) => {
        const level = levels[countUpTo(times, timeAt(event)) - 1];
        cursor.setAttribute('x', String(x(timeAt(event))));
        cursor.setAttribute('width', level ? '1' : '0');
        if (!level) return hideTip();
        return showTip(event.clientX, event.clientY, [
          `${format.bytes(level.total_bytes)} at ${format.time(timeAt(event))}`,
          roles.map(({ key, header, colour }) => [header, [swatch(colour), format.bytes(level[key])]]),
        ]);
      },
      onpointerleave: () => {
        cursor.setAttribute('width', '0');
        hideTip();
      },
      onclick: (/** @type {MouseEvent} */ event) =>
        state.set({
          view: 'timeline',
          time: state.stretchText([timeAt(event) - length / 40, timeAt(event) + length / 40]),
        }),
    },
    yAxis(
      multiples(0, peak * 1.05, unit * roundStep(peak / unit / 5)).map((bytes) => [
        y(bytes),
        bytes ? format.bytes(bytes) : '0',
      ]),
      LEFT,
      width - 16,
    ),
    xAxis(
      multiples(start, end, step).map((ns) => [x(ns), format.moment(ns, step, end)]),
      BOTTOM,
      BOTTOM,
    ),
    areas,
    range &&
      svg('rect', {
        class: 'cursor',
        x: x(range[0]),
        width: x(range[1]) - x(range[0]) + 1,
        y: TOP,
        height: BOTTOM - TOP,
      }),
    cursor,
  );
  return figure;
}

/** @type {View} */
export const memory = {
  id: 'memory',
  title: 'Memory',
  offered: (run) => run.wholeTable('memory_over_time').rows.length > 0,
  show(run) {
    const table = run.wholeTable('memory_over_time');
    const roles = table.columns
      .filter(({ key, unit }) => unit === 'bytes' && key !== 'total_bytes')
      .map(({ key, header }, i) => ({ key, header, colour: PALETTE[i % PALETTE.length] }));
    const ofBackend = groupBy(table.rows, (row) => row.backend);
    const charts = run
      .wholeTable('memory')
      .rows.filter(({ backend }) => ofBackend.has(backend))
      .map(({ backend }) => {
        const levels = ofBackend.get(backend) ?? [];
        const used = roles.filter(({ key }) => levels.some((level) => level[key] > 0));
        return card(
          {
            title: `${backend} memory`,
            tools: legend(used.map(({ header, colour }) => [header, colour])),
            notes: table.notes,
          },
          sized((width) => chart(run, levels, used, width)),
        );
      });
    return column(
      h('div', { class: 'pair' }, charts),
      ['memory', 'compute_buffers', 'high_water_tensors', 'memory_traffic'].map((key) =>
        tableCard(run.wholeTable(key)),
      ),
    );
  },
};
