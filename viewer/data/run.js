// One run's tables, as the selection narrows them.
import * as state from '../state.js';
import { tableIn } from './payload.js';

export class Run {
  /** @param {Page} page @param {number} index */
  constructor(page, index) {
    this.page = page;
    this.index = index;
    this.stored = page.runs[index];
    this.report = this.stored.report;
    this.stages = this.stored.stages;
    /** @type {Subject[]} */
    this.subjects = this.data('subjects').rows;
    /** @type {Part[]} */
    this.parts = this.data('breakdown').rows;
    /** @type {Step[]} */
    this.steps = this.data('steps').rows;
  }

  /** @param {string} key */
  data(key) {
    return tableIn(this.stored.data, key);
  }

  /** Of the whole run.
   * @param {string} key */
  wholeTable(key) {
    return tableIn(this.report.tables, key);
  }

  /** By name, which carries over to the other run of a diff. */
  get stage() {
    return this.stages.find((stage) => stage.name === state.get('phase')) ?? null;
  }

  /** @param {Cell} phase @param {Cell} context */
  stageOf(phase, context) {
    return this.stages.find((stage) => stage.phase === phase && stage.context === context) ?? null;
  }

  /** Of the selected phase, where the table can be had for one.
   * @param {string} key @returns {Table} */
  table(key) {
    const stage = this.stage;
    const whole = this.wholeTable(key);
    if (!stage || this.stages.length === 1) return whole;
    const own = stage.tables.some((table) => table.key === key);
    if (!own && !whole.columns.some((column) => column.key === 'phase')) {
      return { ...whole, title: `${whole.title}, whole run` };
    }
    const table = own ? tableIn(stage.tables, key) : whole;
    const rows = table.rows.filter(
      (row) => own || (row.phase === stage.phase && (!('context' in row) || row.context === stage.context)),
    );
    return { ...table, rows, title: table.title.includes(stage.phase) ? table.title : `${table.title}, ${stage.name}` };
  }

  /** Those of the selected phase, with their shares of it. */
  selectedParts() {
    const stage = this.stage;
    if (!stage) return this.parts;
    return this.parts
      .filter((part) => this.stages[part.stage] === stage)
      .map((part) => ({ ...part, share: part.total_ns / stage.rows_ns }));
  }

  selectedSteps() {
    const stage = this.stage;
    return stage ? this.steps.filter((step) => this.stages[step.stage] === stage) : this.steps;
  }

  /** For each subject, whether it fits the selection and the search. Null if there is neither.
   * @param {Key[]} selectedBy */
  matches(selectedBy = state.KEYS) {
    const keys = selectedBy.filter((key) => state.get(key) !== null);
    const wanted = keys.map(state.get);
    const search = searchTest();
    if (keys.length === 0 && !search) return null;
    return this.subjects.map(
      (subject) =>
        keys.every((key, i) => subject[key] === wanted[i]) &&
        (!search ||
          [subject.name, subject.tensor, subject.weight, subject.shape, subject.kernel, subject.sources].some(
            (text) => text && search(text),
          )),
    );
  }
}

/** As `report --name`: any part of a name in any case or, with `*` or `?`, all of it. */
function searchTest() {
  const pattern = (state.get('search') ?? '').trim().toLowerCase();
  if (!pattern) return null;
  if (!/[*?]/.test(pattern)) return (/** @type {string} */ text) => text.toLowerCase().includes(pattern);
  return (/** @type {string} */ text) =>
    text
      .toLowerCase()
      .split(/[\t\n]/)
      .some((name) => fitsGlob(name, pattern));
}

/** @param {string} text @param {string} pattern */
function fitsGlob(text, pattern) {
  let at = 0;
  let star = -1;
  for (let i = 0, resume = 0; i < text.length; ) {
    if (pattern[at] === '*') [star, resume] = [at++, i];
    else if (pattern[at] === '?' || pattern[at] === text[i]) [at, i] = [at + 1, i + 1];
    else if (star >= 0) [at, i] = [star + 1, ++resume];
    else return false;
  }
  return /^\**$/.test(pattern.slice(at));
}

/** @param {number | null} a @param {number | null} b */
const plus = (a, b) => (a === null || b === null ? null : a + b);

/** A count or a cost is unknown if that of any part is.
 * @param {Sum[]} parts @returns {Sum} */
export function sumOf(parts) {
  /** @type {Sum} */
  const sum = { calls: 0, total_ns: 0, self_ns: 0, share: 0, bytes: 0, flops: 0 };
  for (const part of parts) {
    sum.calls = plus(sum.calls, part.calls);
    sum.total_ns += part.total_ns;
    sum.self_ns += part.self_ns;
    sum.share += part.share;
    sum.bytes = plus(sum.bytes, part.bytes);
    sum.flops = plus(sum.flops, part.flops);
  }
  return sum;
}

/** @template T, K @param {T[]} items @param {(item: T) => K} keyOf */
export function groupBy(items, keyOf) {
  /** @type {Map<K, T[]>} */
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/** Math.max takes only so many arguments.
 * @template T @param {T[]} items @param {(item: T) => number} valueOf */
export const largest = (items, valueOf) => items.reduce((most, item) => Math.max(most, valueOf(item)), 0);

/** @param {number[]} values @param {number} fraction */
export const quantile = (values, fraction) =>
  Float64Array.from(values).sort()[Math.floor(fraction * (values.length - 1))];
