// The search box. Its text is part of the state, and so carries from view to view.
import * as state from '../state.js';
import { h } from './dom.js';

/** @param {() => void} onInput @param {(direction: number) => void} onEnter */
export function searchBox(onInput, onEnter = () => {}) {
  const input = h('input', {
    type: 'search',
    placeholder: 'Search ops, tensors, kernels',
    'aria-label': 'Search',
    spellcheck: false,
    oninput: () => {
      state.setQuietly({ search: input.value });
      onInput();
    },
    onkeydown: (/** @type {KeyboardEvent} */ event) => {
      if (event.key === 'Enter') onEnter(event.shiftKey ? -1 : 1);
      if (event.key === 'Escape' && !input.value) input.blur();
    },
  });
  const update = () => {
    const text = state.get('search') ?? '';
    if (input.value !== text) input.value = text;
  };
  return { input, update };
}
