// Sums over a stretch of the timeline's spans.
import { countUpTo } from './lanes.js';
import { groupBy } from './run.js';

/** Spans count where they start, as with `report --from --until`.
 * @param {Run} run @param {Lane[]} lanes @param {Stretch} range @param {boolean[] | null} matches For each subject. */
export function sumRange(run, lanes, [from, to], matches) {
  const [calls, times] = [0, 0].map(() => new Float64Array(run.subjects.length));
  for (const { holds, starts, ends, subjects } of lanes) {
    if (['work', 'steps', 'phases', 'path'].includes(holds)) continue;
    for (let i = countUpTo(starts, from - 0.5), end = countUpTo(starts, to - 0.5); i < end; i++) {
      calls[subjects[i]]++;
      times[subjects[i]] += ends[i] - starts[i];
    }
  }
  const counted = [...run.subjects.keys()].filter(
    (i) => calls[i] > 0 && (!matches || matches[i]) && !['call', 'graph', 'split'].includes(run.subjects[i].kind),
  );
  const keyOf = (/** @type {number} */ i) =>
    `${run.subjects[i].kind} ${run.subjects[i].backend} ${run.subjects[i].name}`;
  return [...groupBy(counted, keyOf).values()]
    .map((group) => {
      const [count, total_ns] = [calls, times].map((of) => group.reduce((sum, i) => sum + of[i], 0));
      const { kind, name, op, backend } = run.subjects[group[0]];
      return {
        kind,
        name,
        op,
        backend,
        calls: count,
        total_ns,
        share: total_ns / (to - from),
        mean_ns: total_ns / count,
      };
    })
    .sort((a, b) => b.total_ns - a.total_ns);
}
