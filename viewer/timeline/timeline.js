// The timeline: a toolbar, a minimap, the lanes, and the details of what is selected.
import { lanesOf } from '../data/lanes.js';
import * as state from '../state.js';
import { h, replace, withCode } from '../ui/dom.js';
import * as format from '../ui/format.js';
import { inPageWords } from '../ui/notes.js';
import { searchBox } from '../ui/search.js';
import { details } from './details.js';
import { listenOnLanes, listenOnMinimap, onKey } from './input.js';
import { paintMinimap } from './minimap.js';
import { Moves } from './moves.js';
import { paintTimeline } from './paint.js';
import { RULER_HEIGHT, Scene } from './scene.js';
import { Shades } from './shades.js';

// Summing up millions of spans would slow the frames of a zoom, so it waits for a pause.
const DETAILS_DELAY_MS = 200;

/** @param {string} label @param {string} text @param {() => void} onclick */
const button = (label, text, onclick) => h('button', { title: label, 'aria-label': label, onclick }, text);

/** What the colours of spans depend on. */
const shadesKey = () =>
  JSON.stringify([document.documentElement.dataset.theme, ...[...state.KEYS, 'search'].map(state.get)]);

/** A handle that sets the height of the panel below it.
 * @param {HTMLElement} panel */
function splitter(panel) {
  /** @param {number} height */
  const resize = (height) => {
    panel.style.flexBasis = `${Math.min(Math.max(height, 50), innerHeight * 0.6)}px`;
  };
  /** @type {HTMLElement} */
  const handle = h('div', {
    class: 'splitter',
    role: 'separator',
    tabindex: 0,
    'aria-label': 'Height of the details',
    onpointerdown: (/** @type {PointerEvent} */ event) => handle.setPointerCapture(event.pointerId),
    onpointermove: (/** @type {PointerEvent} */ event) => {
      if (handle.hasPointerCapture(event.pointerId)) resize(panel.getBoundingClientRect().bottom - event.clientY - 5);
    },
    onkeydown: (/** @type {KeyboardEvent} */ event) => {
      const change = { ArrowUp: 40, ArrowDown: -40 }[event.key];
      if (!change) return;
      event.preventDefault();
      resize(panel.offsetHeight + change);
    },
  });
  return handle;
}

/** @param {Run} run @param {Lane[]} lanes @returns {Shown} */
function mount(run, lanes) {
  const scene = new Scene(run, lanes);
  const minimap = h('canvas', { class: 'minimap', 'aria-hidden': true });
  const canvas = h('canvas', {
    tabindex: 0,
    role: 'application',
    'aria-label': 'Timeline. Arrows select spans, W and S zoom, and ? lists all keys.',
  });
  const allRows = h('div', {}, canvas);
  const scroller = h('div', { class: 'lanes', tabindex: -1 }, allRows);
  const panel = h('section', { class: 'details', 'aria-label': 'Details' });
  const found = h('output', { class: 'note' });
  let [frame, pause, shadedFor] = [0, 0, shadesKey()];

  function paint() {
    frame = 0;
    if (!canvas.isConnected) return;
    allRows.style.height = `${scene.height}px`;
    canvas.style.height = `${Math.min(scroller.clientHeight, scene.height)}px`;
    scene.width = canvas.clientWidth;
    scene.gutter = scene.width < 600 ? 58 : 76;
    scene.scrollTop = scroller.scrollTop;
    Object.assign(minimap.style, { marginLeft: `${scene.gutter}px`, width: `${scene.width - scene.gutter}px` });
    paintTimeline(canvas, scene);
    paintMinimap(minimap, scene);
    canvas.dataset.shown = state.stretchText(scene.shown);
  }
  const repaint = () => {
    if (!frame) frame = requestAnimationFrame(paint);
  };
  const describe = () => replace(panel, details(scene));

  const moves = new Moves(
    scene,
    () => {
      repaint();
      clearTimeout(pause);
      pause = setTimeout(() => {
        scene.foldEmptyLanes();
        repaint();
        if (!scene.selected && !scene.range) describe();
      }, DETAILS_DELAY_MS);
    },
    (row) => {
      const lowest = row.top + row.height + RULER_HEIGHT + 4 - scroller.clientHeight;
      scroller.scrollTop = Math.max(Math.min(scroller.scrollTop, row.top - 4), lowest);
    },
  );

  function update() {
    if (shadedFor !== shadesKey()) scene.shades = new Shades(run);
    shadedFor = shadesKey();
    scene.readState();
    scene.foldEmptyLanes();
    search.update();
    found.textContent = scene.shades.matches ? format.counted(moves.countMatches(), 'match', 'matches') : '';
    steppers.hidden = !scene.shades.matches;
    describe();
    paint();
  }

  const search = searchBox(update, (direction) => moves.toMatch(direction));
  const steppers = h(
    'div',
    { class: 'switcher' },
    button('Previous match', '‹', () => moves.toMatch(-1)),
    button('Next match', '›', () => moves.toMatch(1)),
  );
  const note = run.report.notes
    .filter(({ id }) => id.endsWith('-left-out'))
    .map(({ text }) => h('p', { class: 'notice' }, withCode(inPageWords(text))));
  const element = h(
    'div',
    { class: 'timeline', onpagekey: (/** @type {CustomEvent} */ event) => onKey(moves, event.detail) },
    h(
      'div',
      { class: 'tools' },
      search.input,
      steppers,
      found,
      run.report.summary.sampled && h('strong', { class: 'note' }, 'Only sampled graphs have ops and workers'),
      h('span', { class: 'hint note' }, 'Wheel zooms · drag pans · Shift-drag sums up a range'),
      h(
        'div',
        { class: 'switcher' },
        button('Zoom out', '−', () => moves.zoom(0.5)),
        button('Zoom in', '+', () => moves.zoom(2)),
        button('Show the whole run', 'All', () => moves.show(scene.whole)),
      ),
    ),
    note,
    h('div', { class: 'stage' }, minimap, scroller),
    splitter(panel),
    panel,
  );
  listenOnLanes(canvas, scroller, moves, repaint);
  listenOnMinimap(minimap, moves);
  scroller.addEventListener('scroll', repaint);
  new ResizeObserver(repaint).observe(scroller);
  return { element, update };
}

/** @type {View} */
export const timeline = {
  id: 'timeline',
  title: 'Timeline',
  offered: (run) => run.stored.lanes.length > 0,
  show: async (run) => mount(run, await lanesOf(run)),
};
