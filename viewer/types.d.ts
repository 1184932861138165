// The page's data as src/write/page/page_json.cpp writes it, and the types that modules share.

type Cell = string | number | null;
type Unit =
  | 'text'
  | 'count'
  | 'time'
  | 'timeChange'
  | 'bytes'
  | 'flops'
  | 'share'
  | 'shareBar'
  | 'change'
  | 'number'
  | 'milliseconds'
  | 'microseconds'
  | 'threeDecimals'
  | 'fourDecimals';

interface Column {
  key: string;
  header: string;
  unit: Unit;
  hidden?: boolean;
}
interface StoredTable {
  key: string;
  title: string;
  notes: string[];
  hidden: boolean;
  columns: (Column & { values: Cell[] })[];
}
interface Table<R = Record<string, any>> {
  key: string;
  title: string;
  notes: string[];
  hidden: boolean;
  columns: Column[];
  rows: R[];
}

interface Finding {
  id: string;
  text: string;
  advice: string;
  cost_ns: number;
  sums_requests: boolean;
  stage: number | null;
  layer: string | null;
}
interface Report {
  heading: string[];
  summary: Record<string, any>;
  findings: Finding[];
  notes: { id: string; text: string }[];
  tables: StoredTable[];
}

/** One phase of one context. */
interface Stage {
  name: string;
  phase: string;
  context: number | null;
  rows_ns: number;
  tables: StoredTable[];
}
interface StoredLane {
  track: string;
  holds: string;
  count: number;
  threads: number;
}
interface StoredRun {
  name: string;
  report: Report;
  data: StoredTable[];
  stages: Stage[];
  lanes: StoredLane[];
}
interface Page {
  version: string;
  runs: StoredRun[];
  diffs: { by: string; report: Report }[];
}

/** The keys of `report --by` that name ops, and so can be selected. */
type Key = 'op' | 'backend' | 'layer' | 'weight' | 'shape' | 'tensor' | 'kernel';
type Names = Partial<Record<Key, string | null>>;

/** What a span is about. */
interface Subject extends Names {
  kind: string;
  name: string;
  result?: string | null;
  sources?: string | null;
  detail?: string | null;
  method?: string | null;
  bytes?: number | null;
  flops?: number | null;
}
interface Sum {
  calls: number | null;
  total_ns: number;
  self_ns: number;
  share: number;
  bytes: number | null;
  flops: number | null;
}
/** All of one subject's time in one stage. */
interface Part extends Sum {
  stage: number;
  subject: number;
}
interface Step {
  stage: number;
  number: number;
  start_ns: number;
  duration_ns: number;
  tokens: number | null;
  depth: number | null;
  unit_ns: number;
  [op: `op:${string}`]: number | null;
}

/** A row of the timeline. Its spans are in order and do not overlap. */
interface Lane {
  track: string;
  holds: string;
  label: string;
  starts: Float64Array;
  ends: Float64Array;
  subjects: Uint32Array;
  /** For a thread: the lane of its ops, and how much of each it worked, in 255ths. */
  ops?: Lane;
  work?: Uint8Array;
  steps?: Step[];
}
interface Counter {
  name: string;
  unit: Unit;
  times: number[];
  values: number[];
  peak: number;
}
interface Row {
  top: number;
  height: number;
  heading?: string;
  lane?: Lane;
  folded?: boolean;
  counter?: Counter;
}
interface SpanAt {
  lane: Lane;
  index: number;
}
type Stretch = [from_ns: number, to_ns: number];

type Changes = Record<string, string | number | null | undefined>;
type Child = Node | string | number | null | undefined | false | Child[];
type Run = import('./data/run.js').Run;

interface Shown {
  element: Element;
  update?: () => void;
}
interface View {
  id: string;
  title: string;
  /** Whether the file has anything for it. */
  offered(run: Run): boolean;
  /** One that has no `update` is shown anew after every change of the state. */
  show(run: Run): Shown | Promise<Shown>;
}

declare class DecompressionStream extends TransformStream<Uint8Array, Uint8Array> {
  constructor(format: 'deflate');
}
interface Uint8ArrayConstructor {
  fromBase64?(text: string): Uint8Array;
}

interface Placed {
  x: number;
  y: number;
  width: number;
  height: number;
}
interface DagreGraph {
  setGraph(options: object): void;
  graph(): { width: number; height: number };
  setNode(id: string, size: object): void;
  setParent(id: string, parent: string): void;
  setEdge(from: string, to: string, options: object): void;
  node(id: string): Placed;
  edges(): { v: string; w: string }[];
  edge(edge: { v: string; w: string }): { points: { x: number; y: number }[] };
}
declare const dagre:
  | undefined
  | {
      graphlib: { Graph: new (options: object) => DagreGraph };
      layout(graph: DagreGraph): void;
    };
