// The one tooltip of the page.
import { facts, h, replace } from './dom.js';

const OFFSET = 14;
const box = h('div', { class: 'tooltip', role: 'tooltip', hidden: '' });

/** @typedef {[title: Child, pairs: [string, Child][]]} Tip */

/** @param {number} x @param {number} y @param {Tip} tip */
export function showTip(x, y, [title, pairs]) {
  if (!box.isConnected) document.body.append(box);
  replace(box, h('strong', {}, title), facts(pairs));
  box.hidden = false;
  const left = x + OFFSET + box.offsetWidth > innerWidth ? x - OFFSET - box.offsetWidth : x + OFFSET;
  const top = y + OFFSET + box.offsetHeight > innerHeight ? y - OFFSET - box.offsetHeight : y + OFFSET;
  box.style.translate = `${Math.max(left, 4)}px ${Math.max(top, 4)}px`;
}

export function hideTip() {
  box.hidden = true;
}

/** Attributes that give an element a tooltip, under the pointer or with the keyboard's focus.
 * @param {() => Tip} describe */
export const tipped = (describe) => ({
  onpointermove: (/** @type {PointerEvent} */ event) => showTip(event.clientX, event.clientY, describe()),
  onpointerleave: hideTip,
  // Not `focus`, for which Chromium would make an SVG element a stop of the Tab key.
  onkeyup: (/** @type {{currentTarget: Element}} */ { currentTarget }) => {
    const { left, width, bottom } = currentTarget.getBoundingClientRect();
    showTip(left + Math.min(width / 2, 40), bottom - OFFSET / 2, describe());
  },
});
