// Turns the mouse, the touchpad, fingers and keys into moves.
import { countUpTo } from '../data/lanes.js';
import * as state from '../state.js';
import * as format from '../ui/format.js';
import { hideTip, showTip } from '../ui/tooltip.js';
import { spanTip } from './details.js';
import { RULER_HEIGHT, stretchOf } from './scene.js';

/** @typedef {import('./moves.js').Moves} Moves */

const DRAG_PIXELS = 4;
const KEY_ZOOM = 1.6;
const PIXELS_PER_WHEEL_LINE = 30;

/** @param {Moves} moves @param {KeyboardEvent} event */
export function onKey(moves, event) {
  const { scene } = moves;
  const focused = scene.selected ? stretchOf(scene.selected) : scene.range;
  /** @type {Record<string, () => void>} */
  const actions = {
    w: () => moves.zoom(KEY_ZOOM),
    s: () => moves.zoom(1 / KEY_ZOOM),
    a: () => moves.pan(-scene.width / 8),
    d: () => moves.pan(scene.width / 8),
    f: () => focused && moves.fit(focused),
    m: () =>
      state.set({ range: state.stretchText(scene.selected ? stretchOf(scene.selected) : scene.shown), span: null }),
    0: () => moves.show(scene.whole),
    '[': () => moves.toStep(-1),
    ']': () => moves.toStep(1),
    arrowleft: () => moves.sideways(-1),
    arrowright: () => moves.sideways(1),
    arrowup: () => moves.vertically(-1),
    arrowdown: () => moves.vertically(1),
    enter: () => moves.toMatch(event.shiftKey ? -1 : 1),
  };
  const key = { '+': 'w', '=': 'w', '-': 's' }[event.key] ?? event.key.toLowerCase();
  const isForButton = key === 'enter' && event.target instanceof Element && event.target.matches('a, button');
  if (!actions[key] || isForButton) return;
  event.preventDefault();
  actions[key]();
}

/** @param {Moves} moves @param {PointerEvent} event @param {() => void} repaint */
function hover({ scene }, event, repaint) {
  const { offsetX: x, offsetY: y, clientX, clientY } = event;
  const counter = x >= scene.gutter ? scene.rowAt(y)?.counter : undefined;
  const span = scene.spanAt(x, y);
  if (span?.lane !== scene.hovered?.lane || span?.index !== scene.hovered?.index) repaint();
  scene.hovered = span;
  const value = counter?.values[countUpTo(counter.times, scene.timeAt(x)) - 1];
  if (span) showTip(clientX, clientY, spanTip(scene, span));
  else if (counter && value !== undefined) showTip(clientX, clientY, [format.cell(value, counter.unit), []]);
  else hideTip();
  /** @type {HTMLElement} */ (event.target).style.cursor = y < RULER_HEIGHT ? 'col-resize' : span ? 'pointer' : '';
}

/** @param {HTMLCanvasElement} canvas @param {HTMLElement} scroller @param {Moves} moves @param {() => void} repaint */
export function listenOnLanes(canvas, scroller, moves, repaint) {
  const { scene } = moves;
  /** @type {Map<number, PointerEvent>} */
  const pointers = new Map();
  /** @type {{x: number, y: number, marks: boolean, moved: boolean}} */
  let drag = { x: 0, y: 0, marks: false, moved: false };

  canvas.addEventListener(
    'wheel',
    (event) => {
      const scale = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : PIXELS_PER_WHEEL_LINE;
      const [across, down] = [event.deltaX * scale, event.deltaY * scale];
      if (event.offsetX < scene.gutter && !event.ctrlKey) return;
      event.preventDefault();
      hideTip();
      if (event.shiftKey || Math.abs(across) > Math.abs(down)) moves.pan(across || down);
      // A pinch on a touchpad arrives as small turns of the wheel, with Ctrl.
      else moves.zoom(Math.exp(-down / (event.ctrlKey && Math.abs(down) < 50 ? 80 : 320)), scene.timeAt(event.offsetX));
    },
    { passive: false },
  );

  canvas.addEventListener('pointerdown', (event) => {
    if (event.button !== 0) return;
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, event);
    const { offsetX: x, offsetY: y } = event;
    drag = { x, y, marks: event.shiftKey || y < RULER_HEIGHT, moved: pointers.size > 1 };
  });

  canvas.addEventListener('pointermove', (event) => {
    const before = pointers.get(event.pointerId);
    if (!before) return hover(moves, event, repaint);
    drag.moved ||= Math.hypot(event.offsetX - drag.x, event.offsetY - drag.y) >= DRAG_PIXELS;
    if (!drag.moved) return undefined;
    pointers.set(event.pointerId, event);
    hideTip();
    const other = [...pointers.values()].find((pointer) => pointer !== event);
    if (other) {
      const [was, is] = [before, event].map((pointer) => Math.max(Math.abs(pointer.clientX - other.clientX), 20));
      return moves.zoom(is / was, scene.timeAt(other.clientX - canvas.getBoundingClientRect().left));
    }
    if (drag.marks) {
      const [from, to] = [drag.x, event.offsetX]
        .map((x) => scene.timeAt(Math.max(x, scene.gutter)))
        .sort((a, b) => a - b);
      scene.range = [from, to];
      return repaint();
    }
    scroller.scrollTop -= event.clientY - before.clientY;
    return moves.pan(before.clientX - event.clientX);
  });

  canvas.addEventListener('pointerup', (event) => {
    if (!pointers.delete(event.pointerId)) return;
    if (!drag.moved) moves.select(scene.spanAt(event.offsetX, event.offsetY));
    else if (drag.marks && scene.range) state.set({ range: state.stretchText(scene.range), span: null });
  });
  canvas.addEventListener('pointercancel', (event) => pointers.delete(event.pointerId));
  canvas.addEventListener('dblclick', () => scene.selected && moves.fit(stretchOf(scene.selected)));
  canvas.addEventListener('pointerleave', () => {
    scene.hovered = null;
    hideTip();
    repaint();
  });
}

/** Dragging moves the view. With the whole run in view, it marks the part to zoom to.
 * @param {HTMLCanvasElement} canvas @param {Moves} moves */
export function listenOnMinimap(canvas, moves) {
  const { scene } = moves;
  const length = scene.whole[1] - scene.whole[0];
  const timeAt = (/** @type {PointerEvent} */ event) => scene.whole[0] + (event.offsetX / canvas.clientWidth) * length;
  /** @type {(ns: number) => void} */
  let dragTo = () => {};
  canvas.addEventListener('pointerdown', (event) => {
    canvas.setPointerCapture(event.pointerId);
    const [grabbed, [from, to]] = [timeAt(event), scene.shown];
    const held = grabbed >= from && grabbed <= to ? grabbed : (from + to) / 2;
    dragTo =
      to - from > 0.99 * length
        ? (ns) => Math.abs(ns - grabbed) > length / 500 && moves.show([Math.min(ns, grabbed), Math.max(ns, grabbed)])
        : (ns) => moves.show([from + ns - held, to + ns - held]);
    dragTo(grabbed);
  });
  canvas.addEventListener('pointermove', (event) => canvas.hasPointerCapture(event.pointerId) && dragTo(timeAt(event)));
}
