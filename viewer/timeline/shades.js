// The colours of spans, and how much of a stretch of a lane each colour fills.
import { channels, familyOf, inkOn, mix, OP_COLOURS, PALETTE, partColour, slotOf, themed } from '../ui/colours.js';

// Slots: the colours of ops, the palette faded for tasks, and then these.
const FADED = OP_COLOURS.length;
const [PHASE, FRAME, WAIT, DIMMED] = [0, 1, 2, 3].map((i) => FADED + PALETTE.length + i);
export const SLOTS = DIMMED + 1;
// Sums are kept at every so many spans, so that a pixel costs the same however many it covers.
const BLOCK = 48;

/** @param {Subject} subject */
function slotOfSubject({ kind, name, op }) {
  if (op || kind === 'kernel') return slotOf(op ?? name);
  if (kind === 'path') return OP_COLOURS.includes(partColour(name)) ? OP_COLOURS.indexOf(partColour(name)) : WAIT;
  if (kind === 'phase') return PHASE;
  if (kind === 'wait') return WAIT;
  return kind === 'task' ? FADED + familyOf(name) : FRAME;
}

export class Shades {
  /** What does not fit the selection or the search is dimmed, apart from the frames that give it its place.
   * @param {Run} run */
  constructor(run) {
    const matches = (this.matches = run.matches());
    const surface = (this.surface = themed('surface'));
    this.colours = [
      ...OP_COLOURS,
      ...PALETTE.map((colour) => mix(surface, colour, 0.45)),
      ...['phase', 'frame', 'wait', 'dimmed'].map(themed),
    ];
    this.inks = this.colours.map((colour, slot) =>
      slot === DIMMED || slot === WAIT ? themed('muted') : inkOn(colour),
    );
    this.pixels = new Uint32Array(
      Uint8Array.from([...this.colours, surface].flatMap((colour) => [...channels(colour), 255])).buffer,
    );
    this.slots = Uint8Array.from(run.subjects, (subject, index) => {
      const slot = slotOfSubject(subject);
      return !matches || matches[index] || slot === PHASE || slot === FRAME ? slot : DIMMED;
    });
    /** @type {Map<Lane, Float64Array>} */
    this.runningSums = new Map();
  }

  /** For each block of spans, the time of each slot before it.
   * @param {Lane} lane */
  runningSumsOf(lane) {
    const known = this.runningSums.get(lane);
    if (known) return known;
    const { starts, ends, subjects } = lane;
    const { slots } = this;
    const blocks = Math.floor(starts.length / BLOCK);
    const sums = new Float64Array((blocks + 1) * SLOTS);
    for (let block = 0; block < blocks; block++) {
      const at = (block + 1) * SLOTS;
      for (let slot = 0; slot < SLOTS; slot++) sums[at + slot] = sums[at - SLOTS + slot];
      for (let i = block * BLOCK; i < (block + 1) * BLOCK; i++) sums[at + slots[subjects[i]]] += ends[i] - starts[i];
    }
    this.runningSums.set(lane, sums);
    return sums;
  }

  /** Adds the time of spans `first` up to `end` to their slots.
   * @param {Lane} lane @param {number} first @param {number} end @param {Float64Array} times */
  addSpans(lane, first, end, times) {
    const { starts, ends, subjects } = lane;
    if (end - first > 2 * BLOCK) {
      const sums = this.runningSumsOf(lane);
      const [low, high] = [Math.ceil(first / BLOCK), Math.floor(end / BLOCK)];
      for (let slot = 0; slot < SLOTS; slot++) times[slot] += sums[high * SLOTS + slot] - sums[low * SLOTS + slot];
      this.addSpans(lane, first, low * BLOCK, times);
      first = high * BLOCK;
    }
    for (let i = first; i < end; i++) times[this.slots[subjects[i]]] += ends[i] - starts[i];
  }

  /** Whether a slot must show, however little of a pixel it fills.
   * @param {number} slot */
  standsOut(slot) {
    return this.matches !== null && slot < PHASE;
  }
}
