// The op graph, with repeated layers folded into one. dagre lays it out.
import { largest } from '../data/run.js';
import * as state from '../state.js';
import { backendColour, heatScale, inkOn, legend, opColour, rampLegend, themed } from '../ui/colours.js';
import { card, classes, column, empty, h, pressable, sized, svg, switcher, withArrowKeys } from '../ui/dom.js';
import * as format from '../ui/format.js';
import { tableCard } from '../ui/table.js';
import { tipped } from '../ui/tooltip.js';

const [NODE_WIDTH, NODE_HEIGHT, LONGEST_NAME] = [196, 40, 29];
// Laying out takes quadratic time, so a graph that does not fold is shown a part at a time.
const NODES_AT_ONCE = 250;
const LAYERS = 'layers';

/** @typedef {Record<string, any>} GraphNode A row of the table `graph`. */

/** The latest layout, and the nodes and edges that it is of.
 * @type {{key: string, layout: DagreGraph | null}} */
const latest = { key: '', layout: null };

/** @param {GraphNode} node @returns {string[]} */
const parentsOf = (node) => (node.parents ? node.parents.split(' ') : []);

/** @param {GraphNode[]} nodes */
function layOut(nodes) {
  const key = JSON.stringify(nodes.map(({ id, parents, repeats }) => [id, parents, repeats]));
  if (latest.key === key && latest.layout) return latest.layout;
  const library = /** @type {NonNullable<typeof dagre>} */ (dagre);
  const layout = new library.graphlib.Graph({ compound: true });
  layout.setGraph({ ranksep: 20, nodesep: 18, edgesep: 14, marginx: 8, marginy: 8 });
  const placeOf = new Map(nodes.map((node, i) => [node.id, i]));
  for (const node of nodes) layout.setNode(node.id, { width: NODE_WIDTH, height: NODE_HEIGHT });
  nodes.forEach((node, i) => {
    for (const parent of parentsOf(node)) {
      const place = placeOf.get(parent) ?? i;
      // Among folded nodes, an edge from a later one comes from the layer before. The box around them stands for those.
      if (place < i || (place > i && nodes[place].repeats === 1)) layout.setEdge(parent, node.id, {});
    }
  });
  const repeated = nodes.filter((node) => node.repeats > 1);
  if (repeated.length > 0) layout.setNode(LAYERS, {});
  for (const node of repeated) layout.setParent(node.id, LAYERS);
  library.layout(layout);
  Object.assign(latest, { key, layout });
  return layout;
}

/** A smooth line that passes near the inner points.
 * @param {{x: number, y: number}[]} points */
function curve(points) {
  const bends = points.slice(1, -1).map((point, i) => {
    const next = points[i + 2];
    const end = i + 3 === points.length ? next : { x: (point.x + next.x) / 2, y: (point.y + next.y) / 2 };
    return `Q${point.x},${point.y} ${end.x},${end.y}`;
  });
  return `M${points[0].x},${points[0].y}${bends.join('')}`;
}

/** Names tend to differ at their ends, so most of what is kept is from there.
 * @param {string} text @param {number} length */
function cut(text, length) {
  const head = Math.floor(length / 4);
  return text.length > length ? `${text.slice(0, head)}…${text.slice(head + 1 - length)}` : text;
}

/** As the report names it: a fused group as a whole, and a product by its weight.
 * @param {GraphNode} node @param {GraphNode[]} all @returns {Names} */
function namesOf(node, all) {
  const head = node.fused_into ?? node.id;
  const group = all.filter((other) => (other.fused_into ?? other.id) === head);
  const op = group.map((member) => member.op).join('+');
  const products = group.filter((member) => member.op.startsWith('MUL_MAT') && member.weight);
  return products.length === 1 ? { op, weight: products[0].weight.replace(/\.weight$/, '') } : { op };
}

/** @param {GraphNode[]} nodes @param {(node: GraphNode) => string} colourOf @param {number} room */
function drawing(nodes, colourOf, room) {
  const layout = layOut(nodes);
  const { width, height } = layout.graph();
  const boxes = nodes.map((node) => {
    const { x, y } = layout.node(node.id);
    const names = namesOf(node, nodes);
    const colour = colourOf(node);
    const cost = node.fused_into ? 'fused' : format.cell(node.share, 'share');
    return svg(
      'g',
      {
        class: classes({
          node: true,
          dim: !state.fits({ weight: names.op, ...names, backend: node.backend }),
          on: state.isSelected(names),
        }),
        transform: `translate(${x - NODE_WIDTH / 2},${y - NODE_HEIGHT / 2})`,
        fill: inkOn(colour),
        role: 'button',
        'aria-label': `${node.op} ${node.weight ?? node.name ?? ''}`,
        ...pressable(`node ${node.id}`, () => state.toggle(names)),
        ...tipped(() => [
          node.op,
          [
            ['tensor', node.name],
            ['weight', node.weight],
            ['result', node.shape],
            ['backend', node.backend],
            ['runs as', names.op !== node.op && names.op],
            ['layers', node.repeats > 1 && node.repeats],
            ['runs', format.cell(node.runs, 'count')],
            ['total', format.cell(node.total_ns, 'time')],
          ],
        ]),
      },
      svg('rect', { width: NODE_WIDTH, height: NODE_HEIGHT, rx: 6, fill: colour }),
      svg('text', { x: 10, y: 17, class: 'op' }, cut(node.op, 17)),
      svg('text', { x: NODE_WIDTH - 10, y: 17, 'text-anchor': 'end' }, cost),
      svg(
        'text',
        { x: 10, y: 32, class: 'tensor' },
        cut(node.weight?.replace(/\.weight$/, '') ?? node.name ?? node.shape, LONGEST_NAME),
      ),
    );
  });
  const repeats = largest(nodes, (node) => node.repeats);
  const fold = repeats > 1 && layout.node(LAYERS);
  const scale = Math.min(Math.max(room / width, 0.6), 1);
  return h(
    'div',
    { class: 'scrolls centred' },
    withArrowKeys(
      svg(
        'svg',
        {
          class: 'graph',
          width: width * scale,
          height: height * scale,
          viewBox: `0 0 ${width} ${height}`,
          role: 'group',
        },
        svg(
          'marker',
          { id: 'arrow', viewBox: '0 0 6 6', refX: 6, refY: 3, markerWidth: 5, markerHeight: 5, orient: 'auto' },
          svg('path', { d: 'M0,0L6,3L0,6z', fill: 'var(--muted)' }),
        ),
        fold &&
          svg(
            'g',
            { transform: `translate(${fold.x - fold.width / 2},${fold.y - fold.height / 2})` },
            svg('rect', { class: 'fold', width: fold.width, height: fold.height, rx: 12 }),
            svg('text', { class: 'repeats', x: fold.width - 14, y: 24, 'text-anchor': 'end' }, `× ${repeats} layers`),
          ),
        layout
          .edges()
          .map((edge) =>
            svg('path', { class: 'edge', d: curve(layout.edge(edge).points), 'marker-end': 'url(#arrow)' }),
          ),
        boxes,
      ),
    ),
  );
}

/** The graph that a runtime declared, with each fused kernel in the place of its nodes.
 * @param {Run} run @returns {Table} */
function declaredGraph(run) {
  const table = run.table('nodes');
  const kernelOf = new Map(table.rows.map((node) => [node.id, node.fused_into ?? node.id]));
  const backendOf = new Map(run.subjects.map(({ op, backend }) => [op, backend]));
  const rows = table.rows
    .filter((node) => !node.fused_into)
    .map((node) => ({
      ...node,
      shape: node.dtype ?? '',
      backend: backendOf.get(node.op) ?? 'none',
      share: node.runs > 0 ? node.share : null,
      repeats: 1,
      parents: parentsOf(node)
        .map((parent) => kernelOf.get(parent))
        .join(' '),
    }));
  return { ...table, rows };
}

/** @type {View} */
export const graph = {
  id: 'graph',
  title: 'Graph',
  offered: (run) =>
    typeof dagre !== 'undefined' && ['graph', 'nodes'].some((key) => run.wholeTable(key).rows.length > 0),
  show(run) {
    const table = run.wholeTable('graph').rows.length > 0 ? run.table('graph') : declaredGraph(run);
    if (table.rows.length === 0) return column(empty('This phase computed no graph.'));
    const firsts = table.rows.filter((_, i) => i % NODES_AT_ONCE === 0).map((_, i) => String(i * NODES_AT_ONCE));
    const first = Number(state.choice('nodes', firsts));
    const nodes = table.rows.slice(first, first + NODES_AT_ONCE);
    const by = state.choice('colour', ['time', 'backend', 'op']);
    const hottest = largest(table.rows, (node) => node.share ?? 0);
    const [heat, untimed] = [heatScale(), themed('sunken')];
    /** @param {GraphNode} node */
    const colourOf = (node) =>
      by === 'op'
        ? opColour(node.op)
        : by === 'backend'
          ? backendColour(node.backend)
          : node.share
            ? heat(node.share / hottest)
            : untimed;
    const key =
      by === 'time'
        ? rampLegend('0', format.share(hottest), heat)
        : by === 'backend' &&
          legend([...new Set(nodes.map((node) => node.backend))].map((backend) => [backend, backendColour(backend)]));
    const timed = nodes
      .filter((node) => node.total_ns)
      .sort((a, b) => b.total_ns - a.total_ns)
      .map((node) => ({
        names: namesOf(node, nodes),
        name: node.weight?.replace(/\.weight$/, '') ?? node.name ?? node.op,
        total_ns: node.total_ns,
        share: node.share,
      }));
    return column(
      h(
        'div',
        { class: 'with-aside' },
        card(
          {
            title: table.title,
            notes: table.notes,
            tools: [key, switcher('Colour by', 'colour', ['time', 'backend', 'op'])],
          },
          firsts.length > 1 && h('div', { class: 'tools' }, 'From node', switcher('From node', 'nodes', firsts)),
          sized((width) => drawing(nodes, colourOf, width)),
        ),
        tableCard(
          {
            key: 'hottest',
            title: 'Longest nodes of those drawn',
            notes: [],
            hidden: false,
            rows: timed,
            columns: [
              { key: 'name', header: 'node', unit: 'text' },
              { key: 'total_ns', header: 'total', unit: 'time' },
              { key: 'share', header: 'share', unit: 'share' },
            ],
          },
          { rows: 12, names: (row) => row.names, isOn: (row) => state.isSelected(row.names) },
        ),
      ),
    );
  },
};
