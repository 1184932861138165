// Each op and shape against the roofs of its device.
import { groupBy, largest } from '../data/run.js';
import * as state from '../state.js';
import { linear, multiples, xAxis, yAxis } from '../ui/axes.js';
import { legend, opColour } from '../ui/colours.js';
import { card, classes, column, empty, pressable, sized, svg, switcher, withArrowKeys } from '../ui/dom.js';
import * as format from '../ui/format.js';
import { tableCard } from '../ui/table.js';
import { tipped } from '../ui/tooltip.js';

const [LEFT, TOP, MAX_POINTS, MAX_IN_LEGEND, MAX_LABELS] = [58, 12, 400, 8, 16];

/** @typedef {Record<string, any>} Point A row of the table `roofline`. */

/** @param {Point} row */
const isDrawable = (row) => row.intensity > 0 && row.gflops_per_second > 0;

/** @param {number} power */
const powerText = (power) => (power < 3 ? String(Number((10 ** power).toPrecision(1))) : format.count(10 ** power));

/** Names the longest points, each on the first side where it covers no other name or circle.
 * @param {{point: Point, x: number, y: number, radius: number}[]} circles The longest first. @param {number} right
 * @param {number[][]} obstacles Boxes, each as its left, top, right and bottom. */
function labelsOf(circles, right, obstacles) {
  const taken = [...obstacles, ...circles.map(({ x, y, radius }) => [x - radius, y - radius, x + radius, y + radius])];
  const named = new Set();
  return circles.flatMap(({ point, x, y, radius }) => {
    const text = `${point.name}, ${point.phase}`;
    if (named.has(text) || named.size === MAX_LABELS) return [];
    const width = 6.6 * text.length;
    const box = [0, 8, 16]
      .flatMap((further) => [x + radius + 4 + further, x - radius - 4 - further - width])
      .map((left) => [left, y - 6, left + width, y + 6])
      .find(
        ([x0, y0, x1, y1]) =>
          x0 > LEFT &&
          x1 < right &&
          !taken.some((other) => x0 < other[2] && x1 > other[0] && y0 < other[3] && y1 > other[1]),
      );
    if (!box) return [];
    taken.push(box);
    named.add(text);
    const [at, anchor] = box[0] > x ? [box[0], 'start'] : [box[2], 'end'];
    return [svg('text', { class: 'point-name', x: at, y: y + 4, 'text-anchor': anchor }, text)];
  });
}

/** @param {Point[]} points @param {Record<string, any>[]} roofs @param {number} width */
function chart(points, roofs, width) {
  const height = Math.min(Math.max(width * 0.45, 320), 480);
  const [right, bottom] = [width - 14, height - 42];
  const bandwidth = roofs.find((roof) => roof.gb_per_second)?.gb_per_second;
  const peaks = roofs
    .filter((roof) => roof.gflops_per_second)
    .sort((a, b) => b.gflops_per_second - a.gflops_per_second);
  const ridges = bandwidth ? peaks.map((roof) => roof.gflops_per_second / bandwidth) : [];
  const xs = [...points.map((point) => point.intensity), ...ridges].map(Math.log10);
  const ys = [...points, ...peaks].map((point) => Math.log10(point.gflops_per_second));
  const [x0, x1] = [Math.min(...xs) - 0.3, Math.max(...xs) + 0.6];
  const [y0, y1] = [Math.min(...ys) - 0.3, Math.max(...ys) + 0.4];
  const [x, y] = [linear(x0, x1, LEFT, right), linear(y0, y1, bottom, TOP)];

  const slope = Math.log10(bandwidth);
  const [from, to] = [
    Math.max(x0, y0 - slope),
    Math.min(x1, (peaks.length ? Math.log10(peaks[0].gflops_per_second) : y1) - slope),
  ];
  const angle = (Math.atan2(y(1) - y(0), x(1) - x(0)) * 180) / Math.PI;
  const [labelX, labelY] = [x(from * 0.6 + to * 0.4), y(from * 0.6 + to * 0.4 + slope)];
  const memory = bandwidth &&
    from < to && [
      svg('line', { class: 'roof', x1: x(from), y1: y(from + slope), x2: x(to), y2: y(to + slope) }),
      svg(
        'text',
        {
          class: 'roof-name',
          transform: `translate(${labelX},${labelY}) rotate(${angle})`,
          y: -8,
          'text-anchor': 'middle',
        },
        `memory ${format.number(bandwidth)} GB/s`,
      ),
    ];
  // The memory roof and its name, as a chain of small boxes.
  const obstacles = (memory ? multiples(x(from), x(to), 8) : []).map((at) => {
    const level = labelY + (at - labelX) * Math.tan((angle * Math.PI) / 180);
    return [at, level - (Math.abs(at - labelX) < 64 ? 22 : 1), at + 1, level + 1];
  });
  let lastLabel = -Infinity;
  const arithmetic = peaks.map((roof, i) => {
    const level = Math.log10(roof.gflops_per_second);
    lastLabel = y(level) - 5 >= lastLabel + 13 ? y(level) - 5 : Math.max(y(level) + 13, lastLabel + 13);
    return [
      svg('line', {
        class: classes({ roof: true, lower: i > 0 }),
        x1: bandwidth ? x(Math.max(level - slope, x0)) : LEFT,
        x2: right,
        y1: y(level),
        y2: y(level),
      }),
      svg(
        'text',
        { class: 'roof-name', x: right, y: lastLabel, 'text-anchor': 'end' },
        `${roof.kind} ${format.flops(roof.gflops_per_second * 1e9)}FLOP/s`,
      ),
    ];
  });

  const longest = largest(points, (point) => point.total_ns);
  const placed = points.map((point) => ({
    point,
    x: x(Math.log10(point.intensity)),
    y: y(Math.log10(point.gflops_per_second)),
    radius: 3.5 + Math.min(width / 70, 14) * Math.sqrt(point.total_ns / longest),
  }));
  const circles = placed.map(({ point, x: cx, y: cy, radius }, index) => {
    const names = { op: point.name, shape: `${point.name} ${point.shape}` };
    return svg('circle', {
      class: classes({ point: true, dim: !state.fits(names), on: state.isSelected(names) }),
      role: 'button',
      'aria-label': names.shape,
      fill: opColour(point.name),
      cx,
      cy,
      r: radius,
      ...pressable(`point ${index}`, () => state.toggle(names)),
      ...tipped(() => [
        point.name,
        [
          ['inputs', point.shape],
          ['phase', point.phase],
          ['total', format.time(point.total_ns)],
          ['GFLOP/s', format.number(point.gflops_per_second)],
          ['GB/s', format.number(point.gb_per_second)],
          ['reached', point.bound && `${format.share(point.roof_share)} of the ${point.bound} roof`],
        ],
      ]),
    });
  });
  return withArrowKeys(
    svg(
      'svg',
      { width, height, role: 'group', 'aria-label': 'Roofline' },
      xAxis(
        multiples(x0, x1, 1).map((power) => [x(power), powerText(power)]),
        TOP,
        bottom,
      ),
      yAxis(
        multiples(y0, y1, 1).map((power) => [y(power), power < 4 ? powerText(power) : `${powerText(power - 3)}k`]),
        LEFT,
        right,
      ),
      svg('text', { class: 'tick', x: (LEFT + right) / 2, y: height - 4, 'text-anchor': 'middle' }, 'FLOPs per byte'),
      svg(
        'text',
        { class: 'tick', transform: `translate(10,${bottom / 2}) rotate(-90)`, 'text-anchor': 'middle' },
        'GFLOP/s',
      ),
      memory,
      arithmetic,
      circles,
      labelsOf(placed, right, obstacles),
    ),
  );
}

/** @type {View} */
export const roofline = {
  id: 'roofline',
  title: 'Roofline',
  offered: (run) => run.wholeTable('roofline').rows.some(isDrawable),
  show(run) {
    const table = run.table('roofline');
    const ofBackend = groupBy(table.rows.filter(isDrawable), (row) => String(row.backend));
    const backends = [...ofBackend.keys()].sort(
      (a, b) => Number(state.fits({ backend: b })) - Number(state.fits({ backend: a })),
    );
    if (backends.length === 0) return column(empty('No op of this phase has a known cost.'));
    const backend = state.choice('device', backends);
    const points = (ofBackend.get(backend) ?? []).slice(0, MAX_POINTS);
    const roofs = run.wholeTable('roofs').rows.filter((roof) => roof.device === backend);
    const ops = [...new Set(points.map((point) => point.name))].slice(0, MAX_IN_LEGEND);
    return column(
      card(
        {
          title: `Roofline of ${backend}`,
          tools: backends.length > 1 && switcher('Device', 'device', backends),
          notes: [
            'A circle is an op on one shape, sized by its time.',
            roofs.length > 0
              ? 'Above the memory roof, it reads from a cache.'
              : `This capture has no roofs for ${backend}. Run \`opscope peak\` on its machine, and record again.`,
          ],
        },
        sized((width) => chart(points, roofs, width)),
        legend(ops.map((op) => [op, opColour(op)])),
      ),
      tableCard(run.table('decode_limit')),
      tableCard({ ...table, notes: [], rows: table.rows.filter((row) => row.backend === backend) }),
    );
  },
};
