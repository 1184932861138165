// An op's colour follows from its name, so it is the same in every view and nearly always in every file.
import { h } from './dom.js';

// Okabe and Ito's set, and a wine from Paul Tol's: both were chosen to stay apart for colour-blind readers.
export const PALETTE = ['#0072b2', '#e69f00', '#009e73', '#cc79a7', '#e6d73c', '#56b4e9', '#99295f', '#d55e00'];
const [BLUE, ORANGE, GREEN, PINK, YELLOW, SKY, WINE, VERMILION] = PALETTE.keys();
export const GREY = '#8d96a3';
const TONES = 3;
/** Each colour of the palette in three tones, which tell an op from its fusions. */
export const OP_COLOURS = PALETTE.flatMap((colour) => [
  colour,
  mix(colour, '#ffffff', 0.25),
  mix(colour, '#000000', 0.25),
]);

/** The first that matches counts, so a fused op takes the colour of its costliest part.
 * @type {[RegExp, number][]} */
const FAMILIES = [
  [/^copy_|ALL_REDUCE|memcpy|memset/i, VERMILION],
  [/MUL_MAT_ID|conv(?!ert)|im2col/i, WINE],
  [/MUL_MAT|OUT_PROD|matmul|gem[mv]|linear|::(add|b)?mm$/i, BLUE],
  [/attn|attention|soft_?max/i, ORANGE],
  [/norm/i, GREEN],
  [/rope|rotary/i, YELLOW],
  [/_ROWS|^(CPY|CONT|DUP|CONCAT|PAD|REPEAT)|copy|::(cat|to|clone)$/i, SKY],
  [/^(ADD|SUB|MUL|DIV|SCALE|SIGMOID|TANH)|GLU|[GR]ELU|SILU|::(add|sub|mul|div)_?$/i, PINK],
];

/** A place in OP_COLOURS. A name of no family may get any but those of copies.
 * @param {string} name */
function usualSlotOf(name) {
  const family = FAMILIES.find(([pattern]) => pattern.test(name))?.[1];
  if (family !== undefined)
    return TONES * family + (/^\w*GLU/.test(name) ? 2 : Math.min(name.split('+').length - 1, 2));
  let hash = 0x811c9dc5;
  for (let i = 0; i < name.length; i++) hash = Math.imul(hash ^ name.charCodeAt(i), 0x01000193);
  return (hash >>> 0) % (TONES * VERMILION);
}

/** @type {Map<string, number>} */
const assigned = new Map();

/** Where several ops of a page would share a colour, the longest keeps it. Each other one takes another tone of its
 * hue, or else any that is left.
 * @param {string[]} ops The longest first. */
export function assignColours(ops) {
  const free = new Set(OP_COLOURS.keys());
  const named = ops.filter((op) => op && !op.startsWith('(')).slice(0, free.size);
  for (const op of named) if (free.delete(usualSlotOf(op))) assigned.set(op, usualSlotOf(op));
  for (const keepsHue of [true, false]) {
    for (const op of named.filter((name) => !assigned.has(name))) {
      const slot = [...free].find((it) => !keepsHue || Math.floor(it / TONES) === Math.floor(usualSlotOf(op) / TONES));
      if (slot !== undefined && free.delete(slot)) assigned.set(op, slot);
    }
  }
}

/** A place in OP_COLOURS.
 * @param {string} name */
export const slotOf = (name) => assigned.get(name) ?? usualSlotOf(name);

/** A place in PALETTE.
 * @param {string} name */
export const familyOf = (name) => Math.floor(slotOf(name) / TONES);

/** Rows in brackets are time that no op explains.
 * @param {string} name */
export const opColour = (name) => (name.startsWith('(') ? GREY : OP_COLOURS[slotOf(name)]);

/** @param {string} backend */
export const backendColour = (backend) =>
  backend === 'none'
    ? GREY
    : backend.includes('+') || backend.startsWith('Meta(')
      ? PALETTE[PINK]
      : backend.startsWith('CPU')
        ? PALETTE[ORANGE]
        : PALETTE[[BLUE, GREEN, SKY, WINE][Number(backend.match(/(\d*)]?$/)?.[1]) % 4]];

/** @type {Record<string, string>} */
const PART_COLOURS = {
  'all-reduce': PALETTE[VERMILION],
  copies: PALETTE[PINK],
  'launch gaps': PALETTE[YELLOW],
  host: GREY,
};

/** Of a part of the critical path.
 * @param {string} name */
export const partColour = (name) => PART_COLOURS[name] ?? backendColour(name);

/** A colour of the current theme.
 * @param {string} name */
export const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** @param {string} colour As #rrggbb. */
export function channels(colour) {
  return [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
}

/** @param {string} from @param {string} to @param {number} amount */
export function mix(from, to, amount) {
  const target = channels(to);
  const mixed = channels(from).map((value, i) => Math.round(value + (target[i] - value) * amount));
  return `#${mixed.map((value) => value.toString(16).padStart(2, '0')).join('')}`;
}

/** The colour of text on this background.
 * @param {string} colour */
export function inkOn(colour) {
  const [red, green, blue] = channels(colour).map((value) => (value / 255) ** 2.2);
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.2 ? '#11161d' : '#ffffff';
}

/** Colours for amounts from 0 to 1, which move steadily away from the background in lightness. */
export function heatScale() {
  const stops = [0, 1, 2, 3].map((i) => themed(`heat-${i}`));
  return (/** @type {number} */ amount) => {
    const at = Math.min(Math.max(amount, 0) * 3, 2.999);
    return mix(stops[Math.floor(at)], stops[Math.floor(at) + 1], at % 1);
  };
}

/** @param {string} colour */
export const swatch = (colour) => h('i', { class: 'swatch', style: `background:${colour}` });

/** @param {[string, string][]} entries Pairs of a name and a colour. */
export const legend = (entries) =>
  h(
    'div',
    { class: 'legend' },
    entries.map(([name, colour]) => h('span', {}, swatch(colour), name)),
  );

/** @param {string} low @param {string} high @param {(amount: number) => string} colourOf */
export const rampLegend = (low, high, colourOf) =>
  h(
    'div',
    { class: 'legend' },
    h(
      'span',
      {},
      low,
      h('i', {
        class: 'ramp',
        style: `background:linear-gradient(90deg,${[0, 1, 2, 3, 4, 5, 6].map((i) => colourOf(i / 6))})`,
      }),
      high,
    ),
  );
