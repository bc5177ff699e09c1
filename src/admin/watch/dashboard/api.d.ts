// The parts of GET /stats and GET /history that the dashboard reads. See src/metrics/.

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
}

export interface Summary {
  overall: Rates;
  routes: [string, Rates][];
  not_stored: { reason: string; meaning: string; responses: number }[];
  size_curve: { factor: number; capacity: number; hit_ratio: number; byte_hit_ratio: number }[];
  advice: { fault: boolean; finding: string; cause: string; remedy: string }[];
}

export interface Snapshot {
  version: string;
  start_time: number;
  uptime_seconds: number;
  total: { connections_opened: number; connections_closed: number };
  misses: { route: string; prefix: string; reason: string; requests: number; origin_bytes: number; example: string }[];
  store: { bytes: number; capacity: number; objects: number; evictions: number };
  pools: Record<string, { threads: number; busy: number; queued: number; tasks: number; wait_micros: number; overflows: number }>;
  fills_running: number;
  fills: { path: string; received: number; length: number | null; elapsed_millis: number }[];
}

export interface Stats {
  summary: Summary;
  snapshot: Snapshot;
}
