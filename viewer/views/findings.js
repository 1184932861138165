// A report's findings and notes, and where each finding's evidence is.
import { groupBy, sumOf } from '../data/run.js';
import * as state from '../state.js';
import { card, h, stateLink, withCode } from '../ui/dom.js';
import { inPageWords } from '../ui/notes.js';
import * as format from '../ui/format.js';
import { stepLink } from './steps.js';

/** @param {Run} run @param {Finding} finding @param {RegExp} pattern @returns {Changes} */
function largestOp(run, finding, pattern) {
  const ops = groupBy(
    run.parts.filter((part) => part.stage === finding.stage),
    (part) => run.subjects[part.subject].op,
  );
  const matching = [...ops].filter(([name]) => name && pattern.test(name));
  return { op: matching.sort((a, b) => sumOf(b[1]).total_ns - sumOf(a[1]).total_ns)[0]?.[0] };
}

/** The stage's median step, among those whose ops are in the page if there are any.
 * @param {Run} run @param {number | null} stage @returns {Changes} */
export function typicalStep(run, stage) {
  const gaps = run.data('left_out').rows;
  const ofStage = run.steps.filter((step) => step.stage === stage).sort((a, b) => a.unit_ns - b.unit_ns);
  const middle = ofStage.length >> 1;
  const hasOps = (/** @type {Step} */ step) =>
    Object.entries(step).some(([key, ns]) => key.startsWith('op:') && ns) &&
    !gaps.some((gap) => gap.start_ns <= step.start_ns && step.start_ns < gap.end_ns);
  const step = [...ofStage.slice(middle), ...ofStage.slice(0, middle).reverse()].find(hasOps) ?? ofStage[middle];
  return step ? stepLink(step) : { view: 'timeline' };
}

/** A finding that is not named here leads to a typical step of its phase.
 * @param {Run} run @param {Finding} finding @returns {[string, Changes] | null} */
function evidenceOf(run, finding) {
  /** @param {string} key @param {string} view @returns {[string, Changes] | null} */
  const table = (key, view = 'tables') =>
    run.wholeTable(key).rows.length > 0 ? [run.wholeTable(key).title, { view, at: key }] : null;
  /** @param {Changes} changes @returns {[string, Changes] | null} */
  const inTimeline = (changes = {}) =>
    run.stored.lanes.length > 0 ? ['Timeline', { ...typicalStep(run, finding.stage), ...changes }] : null;
  switch (finding.id) {
    case 'bandwidth-bound':
    case 'below-roof':
      return table('roofline') && ['Roofline', { view: 'roofline', ...largestOp(run, finding, /MUL_MAT/) }];
    case 'unfolded-convolutions':
      return table('weights');
    case 'slow-layer':
      return ['Layers', { view: 'layers', layer: finding.layer, scale: 'relative', rows: 'weight' }];
    case 'attention-at-depth':
      return ['Time per token', { view: 'overview', at: 'steps', ...largestOp(run, finding, /ATTN|SOFT_MAX/) }];
    case 'slowing-down':
      return run.steps.length > 1 ? ['Time per token', { view: 'overview', at: 'steps' }] : table('stages');
    case 'busy-cores':
    case 'page-faults':
      return ['Timeline', { view: 'timeline' }];
    case 'cpu-fallback':
    case 'partial-offload':
      return inTimeline({ backend: 'CPU' }) ?? ['Tree', { view: 'tree', by: 'backend', backend: 'CPU' }];
    case 'copy-bound':
      return inTimeline({ search: 'copy_' });
    case 'uneven-split':
    case 'slow-device':
    case 'slow-link':
    case 'transfer-bound':
    case 'devices-take-turns':
      return ['Devices', { view: 'devices' }];
    case 'cuda-graphs-recaptured':
      return table('cuda_graphs');
    case 'compile-in-kernel':
      return inTimeline({ search: 'compile' });
    case 'compiled-twice':
    case 'low-hit-rate':
      return table('jit');
    case 'pool-unused':
    case 'never-released':
      return table('memory_traffic', 'memory');
    case 'non-finite':
      return table('first_non_finite');
    case 'fp16-overflow':
      return table('fp16_overflows');
    case 'route-overflow':
    case 'route-costly':
    case 'no-finite-route':
      return table('q4_routes');
    case 'replay-differs':
      return table('replay');
    default:
      return inTimeline() ?? table('stages') ?? table('rows');
  }
}

/** @param {Report} report */
export const notesOf = (report) =>
  report.notes.map((note) => h('p', { class: 'notice', 'data-note': note.id }, withCode(inPageWords(note.text))));

/** @param {Report} report @param {Run | null} run That holds the evidence. */
export const findingsCard = (report, run) =>
  report.findings.length > 0 &&
  card(
    { title: 'Findings' },
    h(
      'ol',
      { class: 'findings' },
      report.findings.map((finding) => {
        const evidence = run && evidenceOf(run, finding);
        const fresh = { ...state.only({}), search: null, time: null, range: null, span: null, at: null, device: null };
        const phase = finding.stage === null ? null : run?.stages[finding.stage].name;
        return h(
          'li',
          { 'data-finding': finding.id },
          h(
            'div',
            {},
            h('p', {}, withCode(finding.text)),
            finding.advice && h('p', { class: 'advice' }, withCode(finding.advice)),
          ),
          h(
            'div',
            { class: 'stake' },
            run &&
              finding.cost_ns > 0 &&
              h(
                'span',
                {},
                h('b', {}, format.time(finding.cost_ns)),
                finding.sums_requests ? ' at stake, over all requests' : ' at stake',
              ),
            evidence && stateLink({ ...fresh, phase, ...evidence[1] }, { class: 'button' }, `${evidence[0]} →`),
          ),
        );
      }),
    ),
  );
