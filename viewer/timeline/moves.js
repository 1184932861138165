// The ways to move about the timeline, whichever key, button or gesture asks for them.
import { countUpTo } from '../data/lanes.js';
import * as state from '../state.js';
import { stepLink } from '../views/steps.js';
import { nearest, stretchOf } from './scene.js';

/** @param {Stretch} stretch */
const middleOf = ([from, to]) => (from + to) / 2;

export class Moves {
  /** @param {import('./scene.js').Scene} scene @param {() => void} onMove @param {(row: Row) => void} scrollTo */
  constructor(scene, onMove, scrollTo) {
    this.scene = scene;
    this.onMove = onMove;
    this.scrollTo = scrollTo;
  }

  /** @param {Stretch} stretch */
  show(stretch) {
    this.scene.shown = this.scene.clamped(stretch);
    state.setQuietly({ time: state.stretchText(this.scene.shown) });
    this.onMove();
  }

  /** @param {number} factor Above 1 zooms in. @param {number} [around] The time that stays in its place. */
  zoom(factor, around) {
    const { shown, selected } = this.scene;
    const ofSelected = selected ? middleOf(stretchOf(selected)) : NaN;
    const pivot = around ?? (ofSelected > shown[0] && ofSelected < shown[1] ? ofSelected : middleOf(shown));
    const [from, to] = this.scene.clamped([0, (shown[1] - shown[0]) / factor]);
    const start = pivot - ((pivot - shown[0]) / (shown[1] - shown[0])) * (to - from);
    this.show([start, start + to - from]);
  }

  /** @param {number} pixels */
  pan(pixels) {
    const by = pixels * this.scene.perPixel;
    this.show([this.scene.shown[0] + by, this.scene.shown[1] + by]);
  }

  /** @param {Stretch} stretch @param {number} margin As a share of it, on each side. */
  fit([from, to], margin = 0.05) {
    this.show([from - (to - from) * margin, to + (to - from) * margin]);
  }

  /** Selects a span and, if asked to, brings it into view. A step is summed up as a range.
   * @param {SpanAt | null} span */
  select(span, reveal = false) {
    const { scene } = this;
    const step = span?.lane.steps?.[span.index];
    if (step && !reveal) return state.set(stepLink(step));
    if (span && reveal) {
      const [from, to] = stretchOf(span);
      const half = (scene.shown[1] - scene.shown[0]) / 2;
      if (to - from < 2 * scene.perPixel) this.fit([from, to], 10);
      else if (to < scene.shown[0] || from > scene.shown[1])
        this.show([(from + to) / 2 - half, (from + to) / 2 + half]);
      scene.rows.filter((row) => row.lane === span.lane).forEach(this.scrollTo);
    }
    return state.set({
      span: span && `${scene.lanes.indexOf(span.lane)}_${span.index}`,
      ...(!span && { range: null }),
    });
  }

  /** To the next span of the lane, or across a fifth of the view if none is selected.
   * @param {number} direction */
  sideways(direction) {
    const { selected, width } = this.scene;
    if (!selected) this.pan((direction * width) / 5);
    else if (selected.index + direction in selected.lane.starts) {
      this.select({ lane: selected.lane, index: selected.index + direction }, true);
    }
  }

  /** To the nearest span of the next lane that has one in view.
   * @param {number} direction */
  vertically(direction) {
    const { selected, lanes, shown } = this.scene;
    const [from, to] = selected ? stretchOf(selected) : shown;
    const ns = middleOf([Math.max(from, shown[0]), Math.min(to, shown[1])]);
    for (let at = selected ? lanes.indexOf(selected.lane) + direction : 0; lanes[at]; at += direction) {
      const { index, distance } = nearest(lanes[at], ns);
      if (distance < (shown[1] - shown[0]) / 2) return this.select({ lane: lanes[at], index }, true);
    }
    return undefined;
  }

  /** @param {number} direction */
  toStep(direction) {
    const steps = this.scene.run.selectedSteps();
    const ns = middleOf(this.scene.range ?? this.scene.shown);
    const current =
      countUpTo(
        steps.map((step) => step.start_ns),
        ns,
      ) - 1;
    const step = steps[Math.max(current + (this.scene.range ? direction : 0), 0)];
    if (step) state.set(stepLink(step));
  }

  /** The lanes in which matches count: a worker's spans are its lane's ops again. */
  get searchedLanes() {
    return this.scene.lanes.filter((lane) => !lane.work && !lane.steps);
  }

  countMatches() {
    const wanted = Uint8Array.from(this.scene.shades.matches ?? [], Number);
    let count = 0;
    for (const { subjects } of this.searchedLanes)
      for (let i = 0; i < subjects.length; i++) count += wanted[subjects[i]];
    return count;
  }

  /** To the next match in order of time and then of lane, going round at the ends.
   * @param {number} direction */
  toMatch(direction) {
    const {
      selected,
      shown,
      shades: { matches },
    } = this.scene;
    const lanes = this.searchedLanes;
    /** @param {number} ns @param {number} afterLane */
    const nextFrom = (ns, afterLane) =>
      lanes
        .map((lane, at) => {
          const inclusive = (at - afterLane) * direction > 0;
          let index = countUpTo(lane.starts, inclusive === direction > 0 ? ns - 0.5 : ns) - (direction > 0 ? 0 : 1);
          if (lane === selected?.lane && Number.isFinite(ns)) index = selected.index + direction;
          while (index >= 0 && index < lane.starts.length && !matches?.[lane.subjects[index]]) index += direction;
          return { lane, index, at };
        })
        .filter(({ lane, index }) => index in lane.starts)
        .sort((a, b) => direction * (a.lane.starts[a.index] - b.lane.starts[b.index] || a.at - b.at))[0];
    const here = selected ? stretchOf(selected)[0] : shown[direction > 0 ? 0 : 1];
    const found = nextFrom(here, selected ? lanes.indexOf(selected.lane) : -1) ?? nextFrom(-direction * Infinity, -1);
    if (found) this.select(found, true);
  }
}
