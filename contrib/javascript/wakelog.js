// A client for `wakelog serve`. A tool's body starts only once its call is on the server's disk.

const ATTEMPTS = 3;
const FLUSH_MS = 100;
const HEARTBEAT_MS = 60_000;
const MAX_VALUE_CHARACTERS = 300_000;
const MAX_BATCH_CHARACTERS = 900_000;
const MAX_BATCH_EVENTS = 2000;
const MAX_DEPTH = 32;

export class WakelogError extends Error {
  constructor(code, message = code) {
    super(message);
    Object.assign(this, { name: new.target.name, code });
  }
}

export class OutcomeNotRecorded extends WakelogError {}

export class Wakelog {
  #options;

  constructor(options) {
    this.#options = { timeoutMs: 30_000, ...options };
  }

  async run(name, body, { metadata } = {}) {
    const opening = { name, key: crypto.randomUUID(), metadata: metadata && snapshot(metadata) };
    opening.pure_function_detail = this.#options.pureFunctionDetail;
    const { run_id: runId } = await this.#request("/runs", JSON.stringify(opening));
    const post = (route, text) => this.#request(`/runs/${encodeURIComponent(runId)}/${route}`, text);
    const outbox = new Outbox(post);
    let result;
    try {
      result = await body(new Call(runId, outbox, 0));
    } catch (error) {
      await outbox.close(codeOf(error)).catch(() => {});
      throw error;
    }
    await outbox.close();
    return result;
  }

  async *events(runId, { limit = 1000 } = {}) {
    const path = `/runs/${encodeURIComponent(runId)}/trace`;
    const { segments } = await this.#request(`${path}?index=true`);
    for (const { index, reference } of segments.filter((each) => each.reference)) {
      for (let page = { next: reference.start_index - 1 }; !page.done; ) {
        page = await this.#request(`${path}/segments/${index}?after=${page.next}&limit=${limit}`);
        yield* page.events;
      }
    }
  }

  // Every request is safe to repeat, so one whose answer is lost is sent again.
  async #request(path, body) {
    const { url, token, timeoutMs } = this.#options;
    for (let attempt = 1; ; attempt++) {
      let response, reply;
      try {
        response = await fetch(url.replace(/\/$/, "") + path, {
          method: body ? "POST" : "GET",
          headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
          body,
          redirect: "error",
          signal: AbortSignal.timeout(timeoutMs),
        });
        reply = await response.json();
      } catch {
        if (attempt === ATTEMPTS) throw new WakelogError("ServerUnreachable");
        await new Promise((resolve) => setTimeout(resolve, 100 * attempt));
        continue;
      }
      if (!response.ok) throw new WakelogError(reply.code, reply.message);
      return reply;
    }
  }
}

// Sends a run's events in order. The first failure stays, and refuses every later effect.
class Outbox {
  #post;
  #waiting = [];
  #batch = 0;
  #sending = Promise.resolve();
  #timer;
  #heartbeat;
  calls = 0;
  failure = null;

  constructor(post) {
    this.#post = post;
    this.#heartbeat = setInterval(() => this.#flushQuietly(true), HEARTBEAT_MS);
    this.#heartbeat.unref?.();
  }

  add(event) {
    if (this.failure) return;
    this.#waiting.push(JSON.stringify(event));
    this.#timer ??= setTimeout(() => this.#flushQuietly(), FLUSH_MS);
  }

  async flush(evenIfEmpty = false) {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#sending = this.#sending.then(() => this.#send(evenIfEmpty));
    await this.#sending;
    if (this.failure) throw this.failure;
  }

  async close(error) {
    clearInterval(this.#heartbeat);
    await this.flush().catch(() => {});
    const failure = this.failure;
    this.failure ??= new WakelogError("RunNotOpen", "the run has ended");
    await this.#post("close", JSON.stringify({ error: error ?? failure?.code }));
    if (failure) throw failure;
  }

  #flushQuietly(evenIfEmpty) {
    this.flush(evenIfEmpty).catch(() => {});
  }

  async #send(evenIfEmpty) {
    for (; !this.failure && (this.#waiting.length || evenIfEmpty); evenIfEmpty = false) {
      let count = 0;
      for (let size = 0; count < Math.min(this.#waiting.length, MAX_BATCH_EVENTS) && size < MAX_BATCH_CHARACTERS; ) {
        size += this.#waiting[count++].length;
      }
      const events = this.#waiting.splice(0, count).join();
      await this.#post("events", `{"batch":${this.#batch++},"events":[${events}]}`).catch((error) => {
        this.failure = error;
      });
    }
  }
}

class Call {
  #outbox;
  #number;
  #usage;

  constructor(runId, outbox, number) {
    this.runId = runId;
    this.#outbox = outbox;
    this.#number = number;
  }

  step = (...given) => this.#call("step", ...given);
  agent = (...given) => this.#call("agent", ...given);
  tool = (...given) => this.#call("tool", ...given);
  model = (...given) => this.#call("model", ...given);

  usage(usage) {
    const known = /^(input|output|cached_input|reasoning)_tokens$/;
    const isCount = ([key, value]) => known.test(key) && Number.isSafeInteger(value) && value >= 0;
    this.#usage = Object.fromEntries(Object.entries(usage).filter(isCount));
  }

  bind(name, value) {
    this.#outbox.add({ type: "bind", call: this.#number, name });
    return value;
  }

  emit(kind, payload = {}) {
    this.#outbox.add({ type: "emit", call: this.#number, kind, payload: snapshot(payload) });
  }

  async #call(kind, name, body, options = {}) {
    const outbox = this.#outbox, call = ++outbox.calls, inner = new Call(this.runId, outbox, call);
    const end = (facts) => outbox.add({ type: "end", call, at: Date.now(), usage: inner.#usage, ...facts });
    const given = options.arguments && snapshot(options.arguments);
    outbox.add({ type: "start", call, parent: this.#number, kind, name, arguments: given, at: Date.now() });
    if (kind === "tool" || kind === "model") await outbox.flush();
    let result;
    try {
      result = await body(inner);
    } catch (error) {
      end({ error: codeOf(error) });
      if (kind === "tool") await outbox.flush().catch(() => {});
      throw error;
    }
    end(options.captureResult ? { result: snapshot(result) } : {});
    if (kind === "tool") {
      await outbox.flush().catch((cause) => {
        throw Object.assign(new OutcomeNotRecorded("TraceOutcomeNotRecorded"), { result, cause });
      });
    }
    return result;
  }
}

const codeOf = (error) => (error instanceof WakelogError ? error.code : error?.constructor?.name || "Error");

// A copy that JSON can hold. What it cannot becomes a marker, so no value breaks a run.
function snapshot(whole) {
  let budget = MAX_VALUE_CHARACTERS;
  const copy = (value, above) => {
    if ((budget -= typeof value === "string" ? value.length + 8 : 8) < 0) throw new RangeError();
    if (typeof value === "string") return value.toWellFormed();
    if (typeof value === "bigint" || value instanceof Date) return value.toJSON?.() ?? String(value);
    if (typeof value === "number" && !Number.isFinite(value)) return { $wakelog: String(value).toLowerCase() };
    if (value == null || typeof value === "number" || typeof value === "boolean") return value ?? null;
    if (above.includes(value)) return { $wakelog: "cycle" };
    if (above.length >= MAX_DEPTH) return { $wakelog: "too_deep" };
    const inside = (member) => copy(member, [...above, value]);
    if (Array.isArray(value)) return value.map(inside);
    if (![Object.prototype, null].includes(Object.getPrototypeOf(value))) return { $wakelog: "object", type: codeOf(value) };
    return Object.fromEntries(Object.entries(value).map(([key, member]) => [copy(key), inside(member)]));
  };
  try {
    return copy(whole, []);
  } catch {
    return { $wakelog: budget < 0 ? "truncated" : "unreadable" };
  }
}
