// What the page shows and what is selected. It lives in the URL's fragment, so that a link restores it.

/** @type {Key[]} */
export const KEYS = ['op', 'backend', 'layer', 'weight', 'shape', 'tensor', 'kernel'];

// A place in one phase or run means nothing in another.
const NOWHERE = { time: null, range: null, span: null, zoom: null, nodes: null, request: null };
const QUIET_WRITE_DELAY_MS = 150;

let values = new URLSearchParams(location.hash.slice(1));
let onChange = () => {};
let pendingWrite = 0;

/** @param {string} key */
export const get = (key) => values.get(key);

/** The value, if it is one of the choices; else the first of them.
 * @template {string} T @param {string} key @param {readonly T[]} choices */
export const choice = (key, choices) => choices.find((known) => known === get(key)) ?? choices[0];

/** @param {string} key @returns {Stretch | null} */
export function stretch(key) {
  const [from, to] = (get(key) ?? '').split('_').map(Number);
  return Number.isFinite(to - from) && from < to ? [from, to] : null;
}

/** @param {Stretch} times */
export const stretchText = ([from, to]) => `${Math.floor(from)}_${Math.ceil(to)}`;

/** @param {Changes} changes Null removes a key. */
function changed(changes) {
  const next = new URLSearchParams(values);
  for (const [key, value] of Object.entries(changes)) {
    if (value === null || value === undefined || value === '') next.delete(key);
    else next.set(key, String(value));
  }
  return next;
}

/** @param {Changes} changes */
export const link = (changes) => `#${changed(changes)}`;

function write() {
  clearTimeout(pendingWrite);
  // In a notebook's frame, a bare fragment would be taken as one of the notebook's own address.
  history.replaceState(null, '', new URL(`#${values}`, location.href));
}

/** Going to another view is a step in the browser's history.
 * @param {Changes} changes */
export function set(changes) {
  if ('view' in changes && changes.view !== get('view')) {
    write();
    history.pushState(null, '');
  }
  values = changed('phase' in changes || 'run' in changes ? { ...NOWHERE, ...changes } : changes);
  write();
  onChange();
}

/** For what a view has drawn already, many times a second. Browsers limit how often the URL may change.
 * @param {Changes} changes */
export function setQuietly(changes) {
  values = changed(changes);
  clearTimeout(pendingWrite);
  pendingWrite = setTimeout(write, QUIET_WRITE_DELAY_MS);
}

/** @param {() => void} listener */
export function listen(listener) {
  onChange = listener;
  addEventListener('hashchange', () => {
    clearTimeout(pendingWrite);
    values = new URLSearchParams(location.hash.slice(1));
    onChange();
  });
}

/** The changes that select just these names.
 * @param {Names} names @returns {Changes} */
export const only = (names) => Object.fromEntries(KEYS.map((key) => [key, names[key] ?? null]));

/** @param {Names} names */
export const isSelected = (names) => KEYS.every((key) => (names[key] ?? null) === get(key));

/** Selects these names, or nothing if they are the selection already.
 * @param {Names} names */
export const toggle = (names) => set(only(isSelected(names) ? {} : names));

/** Whether something fits the selection, as far as the names that it has can tell.
 * @param {Names} names */
export const fits = (names) => KEYS.every((key) => get(key) === null || !(key in names) || names[key] === get(key));
