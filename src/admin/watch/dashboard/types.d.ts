// The parts of the admin API's answers that the dashboard reads. See src/metrics/ and src/inspect/.

export interface Rates {
  seconds: number;
  requests: number;
  hits: number;
  server_errors: number;
  sent_bytes: number;
  cache_bytes: number;
  fetched_bytes: number;
  saved_bytes: number;
  hit_ratio: number | null;
  byte_hit_ratio: number | null;
  first_byte_p50: number | null;
  first_byte_p99: number | null;
  origin_first_byte_p50: number | null;
}

export interface Point extends Rates {
  /** Milliseconds since the Unix epoch, at the end of the stretch. */
  time: number;
  refused: number;
}

export interface Summary {
  parts: { kind: string; name: string; is_faulty: boolean; state: string; detail: string; share: number | null }[];
  overall: Rates;
  routes: [string, Rates][];
  not_stored: { reason: string; meaning: string; responses: number }[];
  refused: { limit: string; meaning: string; requests: number }[];
  meanings: Record<string, string>;
  size_curve: Size[];
  advice: { finding: string; cause: string; remedy: string }[];
  no_advice: string;
}

export interface Size {
  factor: number;
  capacity: number;
  hit_ratio: number;
  byte_hit_ratio: number;
  or_else: [number, number] | null;
  texts: [string, string];
}

export interface Fault {
  finding: string;
  cause: string;
  remedy: string;
  since: number;
  until: number | null;
}

export interface Miss {
  route: string;
  prefix: string;
  reason: string;
  requests: number;
  origin_bytes: number;
  example: string;
}

export interface Snapshot {
  version: string;
  start_time: number;
  uptime_seconds: number;
  time: number;
  faults: Fault[];
  total: { connections_opened: number; connections_closed: number };
  misses: Miss[];
  store: { bytes: number; capacity: number; objects: number; evictions: number };
  pools: Record<string, { threads: number; busy: number; queued: number; tasks: number; wait_micros: number; overflows: number }>;
  fills_running: number;
  fills: { path: string; received: number; length: number | null; elapsed_millis: number }[];
}

export interface Stats {
  summary: Summary;
  snapshot: Snapshot;
}

export interface StoredObject {
  url: string;
  variant?: string;
  size: number;
  stored_bytes: number;
  status?: number;
  age?: number;
  ttl?: number;
  soft_purged?: boolean;
}

export interface Judgement {
  because: string;
  reason: string | null;
  header: string | null;
  remedy: string | null;
}

export interface Probe extends Judgement {
  status: number | null;
  headers: string[];
  storable: boolean;
  times: { connect_ms: number | null; first_byte_ms: number | null; total_ms: number } | null;
  unfinished: string | null;
}

export interface Explanation extends Judgement {
  key: string;
  config_file: string | null;
  route: { name: string; line: number | null; origin: string };
  rule: { pattern: string | null; line: number | null; is_cautious: boolean };
  stored: (StoredObject & { is_selected: boolean })[];
  more_variants: number;
  decision: string;
  origin: Probe | null;
}

export interface Purged {
  objects: number;
  bytes: number;
  soft: boolean;
  fleet?: boolean;
}
