// What passes between the server and the browser. Each type names the Python module that makes it.

/** playground/ui/actions.py */
type Action =
  | { do: "Set"; values: Record<string, unknown> }
  | { do: "Toggle"; path: string }
  | { do: "Shuffle"; path: string }
  | { do: "Push"; path: string; item: { run?: string }; select?: string }
  | { do: "Move"; path: string; index: number; to: number; select?: string }
  | { do: "Remove"; path: string; index: number; select?: string }
  | { do: "Walk"; by: number }
  | { do: "Job"; name: string; position?: number; token?: number }
  | { do: "Focus"; key: string }
  | { do: "Reveal"; panel: string; only_if_unseen?: boolean; after_job?: boolean }
  | { do: "Export"; kind: string }
  | { do: "Copy"; text: string }
  | { do: "SaveImage"; panel: string; format: string }
  | { do: "Download"; id: string; name: string }
  | { do: "Upload"; name: string; accept: string; limit: number }
  | {
      do: "Command";
      name: "play" | "stop" | "undo" | "redo" | "reset" | "recover" | "theme" | "open";
    };

type Fields = Record<string, unknown>;
type Problem = [field: string, message: string];

/** The visitor's work, without the runs that it names. */
interface Work {
  tab: string;
  recipe: Fields;
  tabs: Record<string, Fields & { cursor: number }>;
}

/** playground/server/page.py */
interface Boot {
  layout: string;
  embedded?: string;
  features: Record<
    string,
    { looking: string[]; aside: string[]; defaults: Record<string, Fields> }
  >;
  work: Work;
}

/** playground/ui/state.py */
interface Facts {
  runs?: string[];
  count?: number;
  group?: number | null;
  change?: number | null;
  marked?: Record<string, boolean>;
  caption?: string[];
  before_job?: Action[];
  own_jobs?: string[];
  reach?: number;
  needs_logits?: boolean;
  needs?: string;
}

/** playground/features/base/drawing.py */
interface Content {
  kind: "html" | "chart" | "distribution";
  text: string;
  digest: string;
  step: boolean;
}

interface Drawn {
  panels: Record<string, Content>;
  facts: Facts;
}

interface View extends Partial<Drawn> {
  problems: Problem[];
  missing?: string[];
  growing?: boolean;
}

/** playground/sharing/incoming.py and outgoing.py */
interface Shared {
  problems?: Problem[];
  actions?: Action[];
  kept?: Fields;
  link?: string;
  name?: string;
  text?: string;
}

/** playground/server/routes.py. A call that fails gives null. */
interface Server {
  view(request: object): Promise<View | null>;
  steps(request: object): Promise<{ steps?: Record<string, Drawn> } | null>;
  basis(request: object): Promise<ArrayBuffer | null>;
}

/** playground/runs/task.py */
interface JobReport {
  id: string;
  message: string;
  share: number | null;
  pace: number;
  steps: number;
  changes: Fields;
  kept: Fields;
  problems: Problem[];
  done: boolean;
}

/** playground/ui/charts.py */
interface Chart {
  data: object[];
  layout: { width: number; height: number };
  caption: string[];
}

/** engine/samplers/table.py. A removed token's logit is null. */
interface Column {
  label: string;
  probs: number[];
  favoured?: boolean[];
  logits: (number | null)[];
  tail: number;
  kept: number;
  entropy: number;
  unknown: number;
  approximate: boolean;
}

/** playground/ui/distribution.py */
interface Row {
  id: number;
  label: string;
  about: string;
  rank: number;
  reason: string;
}

interface Distribution {
  rows: Row[];
  columns: Column[];
  written: number | null;
  picked: number | null;
  verb: string;
  cards: number[];
  position: number | null;
  as_logits: boolean;
  hint: string;
  live: { path: string; chain: unknown; basis: string | null; remixed: string | null } | null;
}

interface Basis {
  name: string;
  rows: Row[];
  columns: Column[];
  places: (number | null)[];
  noise: (number | null)[];
  shown: boolean[];
  pick: "draw" | "best" | "fixed";
  logits: Float32Array | Float64Array;
}

/** The little of plotly.js that the page uses. */
interface Plotly {
  react(element: Element, data: object[], layout: object, config: object): Promise<unknown>;
  purge(element: Element): void;
  toImage(chart: object, options: object): Promise<string>;
}

interface PlotlyElement extends HTMLElement {
  on(event: string, listener: (event: { points: { customdata?: Action[] }[] }) => void): void;
}

interface Window {
  Plotly: Plotly;
}
