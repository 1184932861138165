// The critical path of each phase as one bar, and under it what each device did meanwhile.
import { groupBy } from '../data/run.js';
import { inkOn, legend, partColour } from '../ui/colours.js';
import { card, column, h, stateLink } from '../ui/dom.js';
import * as format from '../ui/format.js';
import { tableCard } from '../ui/table.js';
import { typicalStep } from './findings.js';

const LEAST_LABELLED_SHARE = 0.09;

/** @typedef {{ name: string, label: string, share: number, isWait?: boolean }} Piece */

/** @param {string} title @param {Piece[]} pieces */
const bar = (title, pieces) => [
  h('span', {}, title),
  h(
    'div',
    { class: 'parts', role: 'img', 'aria-label': `${title}: ${pieces.map(textOf).join(', ')}` },
    pieces.map((piece) => {
      const colour = partColour(piece.name);
      const paint = piece.isWait ? `--part:${colour}` : `background:${colour};color:${inkOn(colour)}`;
      return h(
        'i',
        { class: piece.isWait ? 'wait' : null, style: `flex:${piece.share} 0 0;${paint}`, title: textOf(piece) },
        piece.share >= LEAST_LABELLED_SHARE && textOf(piece),
      );
    }),
  ),
];

/** @param {string} part */
const waitText = (part) => `waits for ${part === 'launch gaps' ? 'launches' : part}`;

/** @param {Piece} piece */
const textOf = (piece) => `${piece.label} ${format.cell(piece.share, 'share')}`;

/** @param {Run} run @param {Record<string, any>} device @param {number} wall_ns @returns {Piece[]} */
function piecesOf(run, device, wall_ns) {
  const waits = run
    .wholeTable('device_waits')
    .rows.filter((row) => ['phase', 'context', 'backend'].every((key) => row[key] === device[key]));
  const label = device.busy_ns === null ? 'in its splits' : 'busy';
  return [
    { name: device.backend, label, share: (device.busy_ns ?? device.in_splits_ns) / wall_ns },
    ...waits.map(({ name, share }) => ({ name, label: waitText(name), share, isWait: true })),
  ];
}

/** @param {Run} run @param {Stage} stage @param {Record<string, any>[]} path */
function stageCard(run, stage, path) {
  const isOwn = (/** @type {Record<string, any>} */ row) => run.stageOf(row.phase, row.context) === stage;
  const wall_ns = path.reduce((sum, row) => sum + row.total_ns, 0);
  const step = typicalStep(run, run.stages.indexOf(stage));
  return card(
    { title: `Who waits for whom in ${stage.name}`, id: 'critical_path' },
    h(
      'div',
      { class: 'bars' },
      bar('critical path', path.map(({ name, share }) => ({ name, label: name, share }))),
      run.wholeTable('devices').rows.filter(isOwn).map((device) => bar(device.backend, piecesOf(run, device, wall_ns))),
    ),
    legend(path.map(({ name }) => [name, partColour(name)])),
    h(
      'p',
      { class: 'note' },
      `Each bar is all ${format.time(wall_ns)} of the phase. Only work on the critical path makes it longer. `,
      stateLink(step, {}, 'See the path of one step on the timeline.'),
    ),
  );
}

/** @type {View} */
export const devices = {
  id: 'devices',
  title: 'Devices',
  offered: (run) => new Set(run.wholeTable('devices').rows.map((row) => row.backend)).size > 1,
  show(run) {
    const paths = groupBy(run.wholeTable('critical_path').rows, (row) => run.stageOf(row.phase, row.context));
    return column(
      [...paths].map(([stage, path]) => stage && (!run.stage || run.stage === stage) && stageCard(run, stage, path)),
      ['devices', 'transfers', 'path_ops'].map((key) => tableCard(run.table(key), { rows: 12 })),
    );
  },
};
