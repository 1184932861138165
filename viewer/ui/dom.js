// Builds nodes. Strings only ever become text or attribute values, never markup.
import * as state from '../state.js';
import { inPageWords } from './notes.js';

/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => void)>} Attributes */

/** @template {Element} E @param {E} element @param {Attributes} attributes @param {Child[]} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') element.addEventListener(name.slice(2), value);
    else if (value !== null && value !== undefined) element.setAttribute(name, String(value));
  }
  /** @param {Child} child */
  const add = (child) => {
    if (Array.isArray(child)) child.forEach(add);
    else if (child instanceof Node) element.append(child);
    else if (child || child === 0) element.append(String(child));
  };
  add(children);
  return element;
}

/** @template {keyof HTMLElementTagNameMap} T @param {T} tag @param {Attributes} attributes @param {Child[]} children */
export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

/** @param {Element} element @param {Child[]} children */
export function replace(element, ...children) {
  element.replaceChildren();
  fill(element, {}, children);
}

/** @param {Record<string, unknown>} names */
export const classes = (names) =>
  Object.keys(names)
    .filter((name) => names[name])
    .join(' ');

/** Attributes that let anything be clicked, or pressed from the keyboard. The id keeps the focus when it is redrawn.
 * @param {string} id @param {() => void} action @returns {Attributes} */
export const pressable = (id, action) => ({
  tabindex: 0,
  'data-focus': id,
  onclick: action,
  onkeydown: (/** @type {KeyboardEvent} */ event) => {
    if ((event.key !== 'Enter' && event.key !== ' ') || event.target !== event.currentTarget) return;
    event.preventDefault();
    action();
  },
});

/** Makes the container one stop for the Tab key, within which the arrows move.
 * @template {HTMLElement | SVGElement} E @param {E} container @param {number} perRow */
export function withArrowKeys(container, perRow = 1) {
  const items = /** @type {HTMLElement[]} */ ([...container.querySelectorAll('[data-focus]')]);
  items.slice(1).forEach((item) => item.setAttribute('tabindex', '-1'));
  container.addEventListener('keydown', (event) => {
    const { key, target } = /** @type {KeyboardEvent} */ (event);
    const move = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -perRow, ArrowDown: perRow }[key];
    if (!move || event.defaultPrevented) return;
    event.preventDefault();
    items[items.findIndex((item) => item === target) + move]?.focus();
  });
  return container;
}

/** @param {Changes} changes @param {Attributes} attributes @param {Child[]} children */
export const stateLink = (changes, attributes, ...children) =>
  h(
    'a',
    {
      ...attributes,
      href: state.link(changes),
      onclick: (/** @type {MouseEvent} */ event) => {
        if (event.ctrlKey || event.metaKey || event.shiftKey) return;
        event.preventDefault();
        state.set(changes);
      },
    },
    children,
  );

/** Buttons of which one is on.
 * @param {string} label @param {string} key Of the state. @param {string[]} values @param {string[]} texts */
export const switcher = (label, key, values, texts = values) =>
  h(
    'div',
    { class: 'switcher', role: 'group', 'aria-label': label },
    values.map((value, i) =>
      h(
        'button',
        {
          'aria-pressed': value === state.choice(key, values),
          'data-focus': `${key} ${value}`,
          onclick: () => state.set({ [key]: i === 0 ? null : value }),
        },
        texts[i],
      ),
    ),
  );

/** Text between backticks is code, and a time stays on one line with its unit.
 * @param {string} text */
export const withCode = (text) =>
  text
    .replace(/(\d) (?=[µmn]?s\b)/g, '$1\u00a0')
    .split('`')
    .map((piece, i) => (i % 2 ? h('code', {}, piece) : piece));

/** @param {{title: string, id?: string, tools?: Child, notes?: string[]}} about @param {Child[]} children */
export const card = ({ title, id, tools, notes = [] }, ...children) =>
  h(
    'section',
    { class: classes({ card: true, evidence: id && id === state.get('at') }), 'data-card': id },
    h('header', {}, h('h2', {}, title), tools && h('div', { class: 'tools' }, tools)),
    children,
    notes.map((note) => h('p', { class: 'note' }, withCode(inPageWords(note)))),
  );

/** @param {Child[]} children */
export const column = (...children) => ({ element: h('div', { class: 'column' }, children) });

/** @param {string} text */
export const empty = (text) => h('p', { class: 'empty' }, text);

/** Pairs of a name and a value. Those with no value are left out.
 * @param {[string, Child][]} pairs */
export const facts = (pairs) =>
  h(
    'dl',
    { class: 'facts' },
    pairs.filter(([, value]) => value || value === 0).map(([name, value]) => [h('dt', {}, name), h('dd', {}, value)]),
  );

/** @type {(() => void)[]} */
const unsized = [];

/** A box whose content is drawn once it stands in the page and has a width.
 * @param {(width: number) => Child} draw */
export function sized(draw) {
  const box = h('div', { class: 'sized' });
  unsized.push(() => replace(box, draw(box.clientWidth)));
  return box;
}

export const drawSized = () => unsized.splice(0).forEach((draw) => draw());
