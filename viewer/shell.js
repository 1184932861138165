// The frame around the views: heading, tabs, the selection, the theme and the keys that work everywhere.
import { groupBy, Run, sumOf } from './data/run.js';
import * as state from './state.js';
import { timeline } from './timeline/timeline.js';
import { assignColours, opColour, swatch } from './ui/colours.js';
import { drawSized, facts, h, replace, stateLink, switcher } from './ui/dom.js';
import { shortName } from './ui/format.js';
import { hideTip } from './ui/tooltip.js';
import { devices } from './views/devices.js';
import { diff } from './views/diff.js';
import { flame } from './views/flame.js';
import { graph } from './views/graph.js';
import { heatMap } from './views/heat_map.js';
import { memory } from './views/memory.js';
import { overview } from './views/overview.js';
import { requests } from './views/requests.js';
import { roofline } from './views/roofline.js';
import { tables } from './views/tables.js';
import { tree } from './views/tree.js';

const VIEWS = [diff, requests, overview, devices, timeline, heatMap, tree, flame, roofline, memory, graph, tables];
const prefersDark = matchMedia('(prefers-color-scheme: dark)');

/** @type {[string, string][]} */
const KEY_HELP = [
  ['1 … 9', 'Go to a view'],
  ['Esc', 'Clear the selection'],
  ['T', 'Switch the theme'],
  ['/', 'Search, in the timeline and the tree'],
  ['Arrows', 'Move within a table, a chart or the spans of the timeline'],
  ['W  S', 'Zoom the timeline; so do the wheel, a pinch, + and −'],
  ['A  D', 'Pan; so does dragging'],
  ['[  ]', 'Go to the previous or next token'],
  ['F  0', 'Fit the selected span or range; fit the whole run'],
  ['M', 'Sum up the selected span, or all that is in view; or drag with Shift or on the ruler'],
  ['Enter', 'Go to the next match; with Shift, the previous'],
];

const theme = () => state.choice('theme', prefersDark.matches ? ['dark', 'light'] : ['light', 'dark']);
const switchTheme = () => state.set({ theme: theme() === 'dark' ? 'light' : 'dark' });

/** @param {Run} run */
const phaseMenu = (run) =>
  run.stages.length > 1 &&
  h(
    'select',
    {
      'aria-label': 'Phase',
      'data-focus': 'phase',
      class: run.stage && 'on',
      onchange: (/** @type {{target: HTMLSelectElement}} */ { target }) => state.set({ phase: target.value }),
    },
    h('option', { value: '' }, 'All phases'),
    run.stages.map((stage) =>
      h('option', { value: stage.name, selected: stage === run.stage ? '' : null }, stage.name),
    ),
  );

const selectionChips = () =>
  state.KEYS.map((key) => {
    const name = state.get(key);
    return (
      name !== null &&
      h(
        'button',
        {
          class: 'chip',
          title: `Deselect ${name}`,
          onclick: () => state.set({ [key]: null }),
        },
        key === 'op' ? swatch(opColour(name)) : h('small', {}, key),
        h('span', {}, shortName(key, name)),
        '×',
      )
    );
  });

/** @param {Page} page */
export function startShell(page) {
  const runs = page.runs.map((_, index) => new Run(page, index));
  const parts = runs.flatMap((run) => run.parts.map((part) => ({ ...part, op: run.subjects[part.subject].op })));
  const ops = [...groupBy(parts, (part) => part.op ?? '')].map(([op, its]) => ({ op, ns: sumOf(its).total_ns }));
  assignColours(ops.sort((a, b) => b.ns - a.ns).map(({ op }) => op));
  const sides = ['A', 'B'].slice(0, runs.length);
  const header = h('header', { class: 'top' });
  const main = h('main');
  /** @type {HTMLDialogElement} */
  const help = h(
    'dialog',
    { onclick: () => help.close() },
    h('h2', {}, 'Keys'),
    facts(KEY_HELP),
    h('p', { class: 'note' }, `The address holds the view and the selection. Made by opscope ${page.version}.`),
  );
  const files = page.runs.map(({ name }) => name).join(' vs ');
  document.title = `${files} · opscope`;
  document.body.append(header, main, help);

  const currentRun = () => runs[sides.indexOf(state.choice('run', sides))];
  const offeredViews = () => VIEWS.filter((view) => view.offered(currentRun()));

  /** @param {Run} run @param {View} current */
  function drawHeader(run, current) {
    // A report's heading ends with its totals. It starts with the command, unless the file is another tool's.
    const about = [
      ...(run.report.summary.command?.length > 0 ? [] : [run.stored.name]),
      ...run.report.heading.slice(0, -1),
    ].filter(Boolean);
    const [title, setup] = current === diff ? [files, ''] : [about[0], about.slice(1).join(' · ')];
    replace(
      header,
      h(
        'div',
        { class: 'heading' },
        h('span', { class: 'logo' }, h('i'), 'opscope'),
        h('div', { class: 'title' }, h('h1', { title }, title), setup && h('p', { title: setup }, setup)),
        h(
          'button',
          { class: 'icon', 'data-focus': 'theme', title: 'Switch the theme', onclick: switchTheme },
          h('i', { class: 'half-moon', role: 'img', 'aria-label': 'Switch the theme' }),
        ),
        h('button', { class: 'icon', title: 'Keys', 'aria-label': 'Keys', onclick: () => help.showModal() }, '?'),
      ),
      h(
        'div',
        { class: 'navigation' },
        h(
          'nav',
          { 'aria-label': 'Views' },
          offeredViews().map((view) =>
            stateLink(
              { view: view.id, at: null },
              { 'aria-current': view === current ? 'page' : null, 'data-focus': `view ${view.id}` },
              view.title,
            ),
          ),
        ),
        h(
          'div',
          { class: 'selection' },
          selectionChips(),
          current !== diff && [runs.length > 1 && switcher('Run', 'run', sides), phaseMenu(run)],
        ),
      ),
    );
  }

  /** @type {{key: string, shown?: Shown}} */
  let mounted = { key: '' };
  async function draw() {
    const run = currentRun();
    const view = offeredViews().find(({ id }) => id === state.get('view')) ?? offeredViews()[0];
    const key = `${view.id} ${run.index}`;
    const stays = key === mounted.key;
    const focus = document.activeElement?.getAttribute('data-focus');
    const scrolled = [main, ...main.querySelectorAll('.scrolls')].map((box) => [box.scrollLeft, box.scrollTop]);
    document.documentElement.dataset.theme = theme();
    hideTip();
    drawHeader(run, view);
    if (!stays || !mounted.shown?.update) {
      const mine = (mounted = { key, shown: /** @type {Shown | undefined} */ (undefined) });
      const showing = view.show(run);
      mine.shown = showing instanceof Promise ? await showing : showing;
      if (mine !== mounted) return;
      replace(main, mine.shown.element);
    }
    mounted.shown?.update?.();
    drawSized();
    [main, ...main.querySelectorAll('.scrolls')].forEach((box, i) => {
      const start = box.classList.contains('centred') ? (box.scrollWidth - box.clientWidth) / 2 : 0;
      const [left, top] = (stays && scrolled[i]) || [start, 0];
      box.scrollTo(left, top);
    });
    if (!stays) main.querySelector('.evidence')?.scrollIntoView({ block: 'center' });
    if (focus) {
      /** @type {HTMLElement | null} */ (document.querySelector(`[data-focus="${CSS.escape(focus)}"]`))?.focus({
        preventScroll: true,
      });
    }
    main.setAttribute('data-view', view.id);
  }

  addEventListener('keydown', (event) => {
    const typing = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
    if (typing || help.open || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    const view = offeredViews()[Number(event.key) - 1];
    if (view) state.set({ view: view.id, at: null });
    else if (event.key === 't') switchTheme();
    else if (event.key === '?') help.showModal();
    else if (event.key === 'Escape')
      state.set({ ...state.only({}), search: null, span: null, range: null, request: null, at: null });
    else if (event.key === '/') main.querySelector('input')?.focus();
    else {
      main.firstElementChild?.dispatchEvent(new CustomEvent('pagekey', { detail: event }));
      return;
    }
    event.preventDefault();
  });
  addEventListener('focusout', hideTip);
  addEventListener('resize', draw);
  prefersDark.addEventListener('change', draw);
  state.listen(draw);
  draw();
}
