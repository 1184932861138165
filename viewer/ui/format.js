// Quantities as the terminal's report writes them: see src/analyze/units.cpp.

/** As printf does, which rounds an exact half to the even digit.
 * @param {number} value @param {number} digits */
function fixed(value, digits) {
  const halves = Math.abs(value) * 2 ** (digits + 1);
  const roundsDown = halves % 2 === 1 && Math.floor(Math.abs(value) * 10 ** digits) % 2 === 0;
  return (roundsDown ? value - (Math.sign(value) * 0.25) / 10 ** digits : value).toFixed(digits);
}

/** @param {number} value */
export function number(value) {
  const size = Math.abs(value);
  return fixed(value, size >= 99.95 || size === 0 ? 0 : size >= 9.995 ? 1 : size >= 0.0995 ? 2 : 3);
}

/** @param {number} value @param {number} step @param {string[]} units */
function withUnit(value, step, units) {
  let unit = 0;
  for (; Math.abs(value) >= 999.5 && unit + 1 < units.length; unit++) value /= step;
  return `${unit === 0 ? fixed(value, 0) : number(value)} ${units[unit]}`.trim();
}

const TIME_UNITS = ['ns', 'µs', 'ms', 's'];

/** @param {number} value */
export const count = (value) => Math.round(value).toLocaleString('en-US');
/** @param {number} ns */
export const time = (ns) => withUnit(Math.round(ns), 1000, TIME_UNITS);
/** @param {number} value */
export const bytes = (value) => withUnit(value, 1024, ['B', 'KiB', 'MiB', 'GiB', 'TiB']);
/** @param {number} value */
export const flops = (value) => withUnit(value, 1000, ['', 'k', 'M', 'G', 'T', 'P']);
/** @param {number} fraction */
export const share = (fraction) => `${fixed(100 * fraction, 1)}%`;

/** @param {number} value @param {string} noun @param {string} nouns */
export const counted = (value, noun, nouns = `${noun}s`) => `${count(value)} ${value === 1 ? noun : nouns}`;

/** A moment, with the digits that tell it from one `step` away.
 * @param {number} ns @param {number} step @param {number} latest Chooses the unit. */
export function moment(ns, step, latest = ns) {
  const unit = Math.min(Math.floor(Math.log10(Math.max(Math.abs(latest), 1)) / 3), 3);
  const digits = Math.max(3 * unit - Math.floor(Math.log10(Math.max(step, 1)) + 1e-9), 0);
  return `${(ns / 1000 ** unit).toFixed(digits)} ${TIME_UNITS[unit]}`;
}

/** @type {Record<Unit, (value: number) => string>} */
const FORMATS = {
  text: (value) => value.toFixed(0),
  count,
  time,
  timeChange: (value) => (value > 0 ? '+' : '') + time(value),
  bytes,
  flops,
  share,
  shareBar: share,
  change: (value) => (value > 0 ? '+' : '') + share(value),
  number,
  milliseconds: (ns) => fixed(ns / 1e6, 3),
  microseconds: (ns) => fixed(ns / 1e3, 3),
  threeDecimals: (value) => fixed(value, 3),
  fourDecimals: (value) => fixed(value, 4),
};

/** Empty if unknown.
 * @param {Cell | undefined} value @param {Unit} unit */
export const cell = (value, unit) => (typeof value === 'number' ? FORMATS[unit](value) : (value ?? ''));

/** Billions a second. Unknown if the amount is.
 * @param {number | null | undefined} amount @param {number} ns */
export const rate = (amount, ns) => (amount && ns > 0 ? amount / ns : null);

/** A name under one of the report's keys, without what its op already says.
 * @param {Key} key @param {string} name */
export const shortName = (key, name) => (key === 'shape' ? name.slice(name.indexOf(' ') + 1) : name);
