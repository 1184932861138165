// Reads the lanes that src/write/page/page.cpp encodes, and finds spans in them.
import { unpack } from './payload.js';

/** How many of the sorted values are at most `limit`.
 * @param {ArrayLike<number>} values @param {number} limit */
export function countUpTo(values, limit, low = 0) {
  let high = values.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (values[middle] <= limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Decodes as many zigzag varints as fill `values`, and returns where they end.
 * @param {Uint8Array} bytes @param {number} at @param {Float64Array} values */
function readSigned(bytes, at, values) {
  for (let i = 0; i < values.length; i++) {
    const first = bytes[at++];
    let size = (first & 127) >> 1;
    for (let byte = first, scale = 64; byte > 127; scale *= 128) {
      byte = bytes[at++];
      size += (byte & 127) * scale;
    }
    values[i] = first & 1 ? -size - 1 : size;
  }
  return at;
}

/** @param {Lane} ops @param {Uint8Array} work @param {number} thread @returns {Lane} */
function threadLane(ops, work, thread) {
  const { starts } = ops;
  const ends = new Float64Array(starts.length);
  for (let i = 0; i < ends.length; i++) ends[i] = starts[i] + ((ops.ends[i] - starts[i]) * work[i]) / 255;
  return { ...ops, holds: 'work', label: `worker ${thread}`, ends, ops, work };
}

/** Steps of several threads may overlap, and then take several lanes.
 * @param {Run} run @returns {Lane[]} */
function stepLanes(run) {
  const firstSubject = run.subjects.length;
  run.subjects.push(...run.stages.map((stage) => ({ kind: 'step', name: stage.name })));
  /** @type {Step[][]} */
  const rows = [];
  for (const step of [...run.steps].sort((a, b) => a.start_ns - b.start_ns)) {
    const free = rows.find((row) => row[row.length - 1].start_ns + row[row.length - 1].duration_ns <= step.start_ns);
    if (free) free.push(step);
    else rows.push([step]);
  }
  return rows.map((steps) => ({
    track: '',
    holds: 'steps',
    label: steps.some((step) => step.tokens) ? 'batches' : 'steps',
    starts: Float64Array.from(steps, (step) => step.start_ns),
    ends: Float64Array.from(steps, (step) => step.start_ns + step.duration_ns),
    subjects: Uint32Array.from(steps, (step) => firstSubject + step.stage),
    steps,
  }));
}

/** @param {Run} run */
async function decode(run) {
  const bytes = await unpack(`lanes-${run.index}`);
  const lastDuration = new Float64Array(run.subjects.length);
  /** @type {Lane[]} */
  const lanes = [];
  let at = 0;
  for (const { track, holds, count, threads } of run.stored.lanes) {
    const starts = new Float64Array(count);
    const ends = new Float64Array(count);
    const subjects = new Uint32Array(count);
    at = readSigned(bytes, at, starts);
    for (let i = 0, subject = 0; i < count; i++) subjects[i] = subject += starts[i];
    at = readSigned(bytes, readSigned(bytes, at, starts), ends);
    for (let i = 0, end = 0; i < count; i++) {
      starts[i] += end;
      ends[i] = end = starts[i] + (lastDuration[subjects[i]] += ends[i]);
    }
    const lane = { track, holds, label: holds === 'spans' || holds === 'path' ? '' : holds, starts, ends, subjects };
    lanes.push(lane);
    for (let thread = 0; thread < threads; thread++)
      lanes.push(threadLane(lane, bytes.slice(at, (at += count)), thread));
  }
  lanes.splice(lanes.filter((lane) => lane.holds === 'phases').length, 0, ...stepLanes(run));
  return lanes;
}

/** @type {Map<Run, Promise<Lane[]>>} */
const decoded = new Map();

/** @param {Run} run */
export function lanesOf(run) {
  const lanes = decoded.get(run) ?? decode(run);
  decoded.set(run, lanes);
  return lanes;
}
