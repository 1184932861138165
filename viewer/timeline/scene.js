// What the timeline holds, where its rows are, and which part of it is in view.
import { countUpTo } from '../data/lanes.js';
import { groupBy, largest } from '../data/run.js';
import * as state from '../state.js';
import { Shades } from './shades.js';

export const RULER_HEIGHT = 26;
const HEADING_HEIGHT = 25;
const FOLDED_HEIGHT = 2;
const SHORTEST_VIEW_NS = 50;
const HIT_PIXELS = 3;
/** @type {Record<string, number>} */
const LANE_HEIGHTS = { ops: 40, kernels: 26, work: 16 };

/** @param {Run} run @returns {Counter[]} */
const countersOf = (run) =>
  [...groupBy(run.data('counters').rows, (row) => row.name)].map(([name, points]) => ({
    name,
    unit: points[0].unit,
    times: points.map((point) => point.time_ns),
    values: points.map((point) => point.value),
    peak: largest(points, (point) => point.value),
  }));

/** @param {Lane} lane @param {Stretch} stretch */
export function isEmptyIn(lane, [from, to]) {
  const { starts, ends } = lane.ops ?? lane;
  return !(starts[countUpTo(ends, from)] <= to);
}

/** @param {Lane[]} lanes @param {Counter[]} counters @param {Stretch} shown Lanes with nothing in it are folded.
 * @param {boolean} isLeftOut Whether the page lacks spans there, so that an empty lane has something to say. */
function rowsOf(lanes, counters, shown, isLeftOut) {
  /** @type {Row[]} */
  const rows = [];
  let top = 6;
  /** @param {Omit<Row, 'top'>} row */
  const add = (row) => {
    rows.push({ ...row, top });
    top += row.height + 2;
  };
  lanes.forEach((lane, i) => {
    if (lane.track && lane.track !== lanes[i - 1]?.track) add({ heading: lane.track, height: HEADING_HEIGHT });
    const isStack = [lanes[i - 1], lanes[i + 1]].some(
      (other) => other?.track === lane.track && other.holds === lane.holds,
    );
    const height = isStack && lane.holds !== 'work' ? 20 : (LANE_HEIGHTS[lane.holds] ?? 20);
    const folded = isEmptyIn(lane, shown) && !isLeftOut;
    add({ lane, folded, height: folded ? FOLDED_HEIGHT : height });
  });
  for (const counter of counters) {
    add({ heading: counter.name, height: HEADING_HEIGHT });
    add({ counter, height: 28 });
  }
  return rows;
}

export class Scene {
  /** @param {Run} run @param {Lane[]} lanes */
  constructor(run, lanes) {
    this.run = run;
    this.lanes = lanes;
    this.counters = countersOf(run);
    /** @type {Row[]} */
    this.rows = [];
    this.height = 0;
    /** @type {Stretch} */
    this.whole = [
      run.report.summary.from_ns ?? -largest(lanes, (lane) => -lane.starts[0]),
      Math.max(
        largest(lanes, (lane) => lane.ends[lane.ends.length - 1]),
        run.report.summary.until_ns ?? run.report.summary.wall_ns,
        SHORTEST_VIEW_NS,
      ),
    ];
    /** @type {Stretch[]} */
    this.leftOut = run.data('left_out').rows.map((row) => [row.start_ns, row.end_ns]);
    this.leftOutEnds = this.leftOut.map(([, end]) => end);
    this.shades = new Shades(run);
    this.shown = this.whole;
    /** @type {Stretch | null} */
    this.range = null;
    /** @type {SpanAt | null} */
    this.selected = null;
    /** @type {SpanAt | null} */
    this.hovered = null;
    // In CSS pixels.
    this.gutter = 0;
    this.width = 1;
    this.scrollTop = 0;
  }

  /** From the first token or step to the last, without the loading before them.
   * @returns {Stretch} */
  get work() {
    const { steps, report } = this.run;
    if (steps.length === 0 || typeof report.summary.from_ns === 'number') return this.whole;
    const from = steps.reduce((least, step) => Math.min(least, step.start_ns), Infinity);
    const to = largest(steps, (step) => step.start_ns + step.duration_ns);
    return [from - (to - from) / 100, to + (to - from) / 100];
  }

  /** Not during a zoom, where the lanes would jump under the pointer. */
  foldEmptyLanes() {
    this.rows = rowsOf(this.lanes, this.counters, this.shown, this.leftOutIn(this.shown).length > 0);
    this.height = largest(this.rows, (row) => row.top + row.height) + RULER_HEIGHT + 10;
  }

  /** llama.cpp's function for every batch is llama_decode, also where it reads a prompt.
   * @param {SpanAt} span */
  nameOf({ lane, index }) {
    const { name } = this.run.subjects[lane.subjects[index]];
    if (name !== 'decode call') return name;
    for (const { steps, starts, ends } of this.lanes) {
      const at = steps ? countUpTo(starts, lane.starts[index]) - 1 : -1;
      if (steps && ends[at] > lane.starts[index]) return `${this.run.stages[steps[at].stage].phase} call`;
    }
    return name;
  }

  readState() {
    const { stage } = this.run;
    const phases = this.lanes
      .filter((lane) => lane.holds === 'phases')
      .flatMap((lane) =>
        [...lane.subjects.keys()]
          .filter((index) => this.run.subjects[lane.subjects[index]].name === stage?.name)
          .map((index) => stretchOf({ lane, index })),
      );
    /** @type {Stretch} */
    const ofPhase = [
      phases.reduce((least, [from]) => Math.min(least, from), Infinity),
      largest(phases, ([, to]) => to),
    ];
    this.shown = this.clamped(state.stretch('time') ?? (phases.length > 0 ? ofPhase : this.work));
    this.range = state.stretch('range');
    const [at, index] = (state.get('span') ?? '').split('_').map(Number);
    const lane = this.lanes[at];
    this.selected = lane?.starts[index] === undefined ? null : { lane, index };
  }

  /** @param {Stretch} stretch @returns {Stretch} */
  clamped([from, to]) {
    const [first, last] = this.whole;
    const length = Math.min(Math.max(to - from, SHORTEST_VIEW_NS), last - first);
    const start = Math.max(Math.min((from + to - length) / 2, last - length), first);
    return [start, start + length];
  }

  get perPixel() {
    return (this.shown[1] - this.shown[0]) / (this.width - this.gutter);
  }

  /** @param {number} ns */
  xOf(ns) {
    return this.gutter + (ns - this.shown[0]) / this.perPixel;
  }

  /** @param {number} x */
  timeAt(x) {
    return this.shown[0] + (x - this.gutter) * this.perPixel;
  }

  /** @param {Row} row */
  yOf(row) {
    return RULER_HEIGHT + row.top - this.scrollTop;
  }

  /** @param {number} y */
  rowAt(y) {
    return y < RULER_HEIGHT
      ? undefined
      : this.rows.find((row) => y >= this.yOf(row) && y < this.yOf(row) + row.height + 2);
  }

  /** @param {number} x @param {number} y @returns {SpanAt | null} */
  spanAt(x, y) {
    const lane = this.rowAt(y)?.lane;
    if (!lane || x < this.gutter) return null;
    // The rest of a worker's op is its wait, and belongs to it.
    const { index, distance } = nearest(lane.ops ?? lane, this.timeAt(x));
    return distance <= HIT_PIXELS * this.perPixel && lane.work?.[index] !== 0 ? { lane, index } : null;
  }

  /** The stretches in view whose spans are not in the page.
   * @param {Stretch} stretch */
  leftOutIn([from, to]) {
    return this.leftOut
      .slice(countUpTo(this.leftOutEnds, from), countUpTo(this.leftOutEnds, to) + 1)
      .filter(([start]) => start < to);
  }
}

/** @param {SpanAt} span @returns {Stretch} */
export const stretchOf = ({ lane, index }) => [lane.starts[index], (lane.ops ?? lane).ends[index]];

/** @param {Lane} lane @param {number} ns */
export function nearest({ starts, ends }, ns) {
  const next = countUpTo(starts, ns);
  const [since, until] = [ns - (ends[next - 1] ?? -Infinity), (starts[next] ?? Infinity) - ns];
  return since <= until ? { index: next - 1, distance: Math.max(since, 0) } : { index: next, distance: until };
}
