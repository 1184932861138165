// The flame graph's tree, and the other forms that are made of it.
import { isLayer, layerTitle } from './layers.js';
import { groupBy, sumOf } from './run.js';

/** @typedef {{name: string, total: number, self: number, parent: Frame | null, children: Frame[], names: Names,
 *   kind: 'root' | 'phase' | 'layer' | 'weight' | 'other'}} Frame */

/** The table lists frames depth first. A frame that is named as a phase, a layer or an op stands for that.
 * @param {Run} run @returns {Frame} */
export function storedTree(run) {
  const ops = new Set(run.subjects.map((subject) => subject.op));
  const layerOfTitle = new Map(run.subjects.filter(isLayer).map(({ layer }) => [layerTitle(layer ?? ''), layer]));
  const phases = new Set(run.stages.map((stage) => stage.name));
  /** @type {Frame[]} */
  const path = [];
  for (const { depth, name, total, self } of run.data('frames').rows) {
    const parent = path[depth - 1] ?? null;
    const layer = layerOfTitle.get(name) ?? name.match(/^layer (\d+)$/)?.[1];
    path[depth] = {
      name,
      total,
      self,
      parent,
      children: [],
      names: { ...parent?.names, ...(layer && { layer }), ...(ops.has(name) && { op: name }) },
      kind: !parent ? 'root' : layer ? 'layer' : phases.has(name) ? 'phase' : 'other',
    };
    parent?.children.push(path[depth]);
  }
  return path[0];
}

/** Parents come before their children. A stack may be too deep for recursion.
 * @param {Frame} root */
export function framesUnder(root) {
  const frames = [root];
  for (let i = 0; i < frames.length; i++) for (const child of frames[i].children) frames.push(child);
  return frames;
}

/** From the root's child down to the frame.
 * @param {Frame} frame */
export function pathOf(frame) {
  const path = [];
  for (let at = frame; at.parent; at = at.parent) path.push(at);
  return path.reverse();
}

/** A new tree, in which each frame's own time lies at the end of the path that `rearranged` makes of its own.
 * @param {Frame} root @param {(path: Frame[]) => Frame[]} rearranged */
function rebuilt(root, rearranged) {
  /** @type {Frame} */
  const fresh = { ...root, self: 0, children: [] };
  /** @type {Map<Frame, Map<string, Frame>>} */
  const byName = new Map();
  for (const source of framesUnder(root)) {
    // Frames too narrow to be stored count as their parent's own time.
    const own = source.total - source.children.reduce((sum, child) => sum + child.total, 0);
    if (own <= 0) continue;
    let parent = fresh;
    for (const { name, kind, names } of rearranged(pathOf(source))) {
      const known = byName.get(parent) ?? new Map();
      byName.set(parent, known);
      if (!known.has(name)) {
        const added = kind === 'layer' ? { layer: names.layer } : names.op === name ? { op: name } : {};
        known.set(name, { name, kind, total: 0, self: 0, parent, children: [], names: { ...parent.names, ...added } });
        parent.children.push(known.get(name));
      }
      parent = known.get(name);
      parent.total += own;
    }
    parent.self += own;
  }
  return fresh;
}

/** @param {Frame} root */
export const withoutLayers = (root) => rebuilt(root, (path) => path.filter((frame) => frame.kind !== 'layer'));

/** Each op ends its stack, so that it can be divided among its weights.
 * @param {Frame} root */
export const withoutFunctions = (root) => rebuilt(root, (path) => path.filter((frame) => !frame.parent?.names.op));

/** What took the time itself comes first, and below it where that was called from.
 * @param {Frame} root */
export const inverted = (root) => rebuilt(root, (path) => path.reverse());

/** @param {Frame} root */
export function sortByTime(root) {
  for (const frame of framesUnder(root)) frame.children.sort((a, b) => b.total - a.total);
}

/** Divides each op of a phase, or of a layer in it, among its weights.
 * @param {Run} run @param {Frame} root */
export function addWeights(run, root) {
  const partsOfOp = groupBy(run.parts, (part) => `${run.stages[part.stage].name}\n${run.subjects[part.subject].op}`);
  for (const frame of framesUnder(root).filter(({ names, children }) => names.op && children.length === 0)) {
    const [phase, ...below] = pathOf(frame);
    if (phase.kind !== 'phase' || below.some((above) => above !== frame && above.kind !== 'layer')) continue;
    const amongLayers = phase.children.some((child) => child.kind === 'layer');
    const parts = (partsOfOp.get(`${phase.name}\n${frame.name}`) ?? []).filter((part) => {
      const subject = run.subjects[part.subject];
      return !amongLayers || (frame.names.layer ? subject.layer === frame.names.layer : !isLayer(subject));
    });
    const ofWeight = groupBy(parts, (part) => run.subjects[part.subject].weight);
    for (const [weight, its] of ofWeight) {
      if (!weight || weight === frame.name) continue;
      const total = Math.min(sumOf(its).total_ns, frame.self);
      const name = weight.replace(/^blk\.\*\./, '');
      frame.self -= total;
      frame.children.push({
        name,
        total,
        self: total,
        parent: frame,
        children: [],
        names: { ...frame.names, weight },
        kind: 'weight',
      });
    }
    frame.children.sort((a, b) => b.total - a.total);
  }
}

/** What tells a frame in another tree, and in the page's address.
 * @param {Frame} frame */
export const placeOf = (frame) =>
  pathOf(frame)
    .map(({ name }) => name)
    .join(';');

/** Each frame's time, by its place. In a phase, that is for one token or graph, since two runs may differ in length.
 * @param {Run} run @param {Frame} root */
export function timesPerUnit(run, root) {
  const units = new Map(
    run.wholeTable('phases').rows.map((row) => [run.stageOf(row.name, row.context)?.name, row.tokens || row.graphs]),
  );
  return new Map(
    framesUnder(root).map((frame) => {
      const phase = pathOf(frame).find(({ kind }) => kind === 'phase');
      return [placeOf(frame), frame.total / ((phase && units.get(phase.name)) || 1)];
    }),
  );
}
