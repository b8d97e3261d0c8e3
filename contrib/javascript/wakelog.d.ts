export class WakelogError extends Error {
  readonly code: string;
}

/** The tool's body ran and returned `result`, but that could not be recorded. */
export class OutcomeNotRecorded extends WakelogError {
  readonly result: unknown;
}

export interface CallOptions {
  /** Recorded, scrubbed, as the call's arguments. */
  arguments?: Record<string, unknown>;
  captureResult?: boolean;
}

export interface Usage {
  input_tokens?: number;
  output_tokens?: number;
  cached_input_tokens?: number;
  reasoning_tokens?: number;
}

type Body<T> = (call: Call) => T | Promise<T>;

/** A run's own block, or a call in it. */
export interface Call {
  readonly runId: string;
  step<T>(name: string, body: Body<T>, options?: CallOptions): Promise<T>;
  agent<T>(name: string, body: Body<T>, options?: CallOptions): Promise<T>;
  /** The body starts only once the server has synced the call. */
  tool<T>(name: string, body: Body<T>, options?: CallOptions): Promise<T>;
  /** Gated as a tool is. Report its tokens with `usage`. */
  model<T>(name: string, body: Body<T>, options?: CallOptions): Promise<T>;
  usage(usage: Usage): void;
  /** Records a name, and never the value. The filter `calls` drops it inside a step. */
  bind<T>(name: string, value: T): T;
  emit(kind: string, payload?: Record<string, unknown>): void;
}

export interface TraceEvent {
  event_id: string;
  run_id: string;
  sequence_index: number;
  kind: string;
  observed_at?: string;
  payload?: Record<string, unknown>;
}

export class Wakelog {
  constructor(options: {
    url: string;
    token: string;
    pureFunctionDetail?: "full" | "calls";
    timeoutMs?: number;
  });
  run<T>(name: string, body: Body<T>, options?: { metadata?: Record<string, unknown> }): Promise<T>;
  /** The events of each segment that has ended, page by page. */
  events(runId: string, options?: { limit?: number }): AsyncGenerator<TraceEvent>;
}
