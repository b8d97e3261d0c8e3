"use strict";
// A run as the viewer holds it: a tree of nodes, built from the server's items as they arrive.

const PHASES = ["job_envelope", "checkpoint_bind", "decision", "tool_call", "observed_result",
  "postcondition", "recovery", "terminal_evidence"];
const REFUSAL = /refused|exceeded|rejected|expired|cancel|kill_switch|rate_limited/;

class RunModel {
  roots = [];
  calls = new Map();
  marked = Object.fromEntries([...PHASES, "failure", "refusal", "pause", "redaction"].map((name) => [name, []]));
  doubts = new Map(); // By effect, or by call for a tool without a key.
  openTools = new Set();
  tokens = { input: 0, output: 0, unknown: 0, calls: 0 };
  costs = new Map();
  eventCount = 0;
  from = Infinity;
  to = -Infinity;
  status = { type: "loading" };

  add(item) {
    if (item.type === "done" || item.type === "error") return void (this.status = item);
    this.eventCount++;
    const node = item.type === "start" ? this.#start(item)
      : item.type === "event" ? this.#event(item) : this.calls.get(item.call);
    node.items.push(item);
    if (item.ends) this.#end(node, item);
    if (item.phase) this.marked[item.phase].push(node);
    if (item.redacted && !node.redacted) this.marked.redaction.push(Object.assign(node, { redacted: true }));
    this.from = Math.min(this.from, item.at);
    this.to = Math.max(this.to, item.at, node.at + (node.length ?? 0));
  }

  #attach(item, parentId) {
    const parent = this.calls.get(parentId);
    const node = { index: item.index, at: item.at, items: [], parent, depth: parent ? parent.depth + 1 : 0 };
    (parent ? parent.children : this.roots).push(node);
    return node;
  }

  #start(item) {
    const node = Object.assign(this.#attach(item, item.parent), { start: item, children: [] });
    [node.kind, node.name] = splitTarget(item.target);
    if (!item.parent) node.kind = "run";
    if (node.kind === "tool" && !item.read_only) this.openTools.add(node);
    this.calls.set(item.call, node);
    return node;
  }

  #event(item) {
    const node = Object.assign(this.#attach(item, item.call), { event: item });
    if (REFUSAL.test(item.kind)) this.marked.refusal.push(Object.assign(node, { tone: "warn" }));
    if (item.failed || item.kind === "failure_detected") this.marked.failure.push(Object.assign(node, { tone: "bad" }));
    if (/_paused$/.test(item.kind)) this.marked.pause.push(Object.assign(node, { tone: "warn" }));
    if (item.cost_micros != null) {
      this.costs.set(item.currency, (this.costs.get(item.currency) ?? 0) + Number(item.cost_micros) / 1e6);
    }
    return node;
  }

  #end(node, item) {
    Object.assign(node, { end: item, length: item.microseconds == null ? item.at - node.at : item.microseconds / 1000 });
    this.openTools.delete(node);
    if (item.outcome === "failed" && node.kind !== "run") {
      this.marked[item.failure_family === "authority" ? "refusal" : "failure"].push(node);
    }
    const effect = node.start.effect_id ?? node;
    if (item.effect_state === "unknown" && !node.start.read_only) this.doubts.set(effect, node);
    else if (item.outcome === "returned" || item.effect_state === "not_applied") {
      this.doubts.delete(effect);
      for (const other of this.openTools) if (other.start.effect_id === effect) this.openTools.delete(other);
    }
    if (node.kind === "model" && item.effect_state !== "not_dispatched") {
      this.tokens.calls++;
      this.tokens.input += Number(item.usage?.input_tokens ?? 0);
      this.tokens.output += Number(item.usage?.output_tokens ?? 0);
      if (!item.usage) this.tokens.unknown++;
    }
  }

  get isLive() {
    return this.status.type === "loading" || this.status.live === true;
  }

  get state() {
    if (this.status.type === "loading") return "loading";
    return this.roots.at(-1)?.end?.state ?? (this.status.type === "error" ? "unreadable" : this.isLive ? "recording" : "interrupted");
  }

  get inDoubt() {
    return [...this.doubts.values(), ...(this.isLive ? [] : this.openTools)];
  }

  // The nodes in view, depth first.
  rows(showsDetail) {
    const rows = [];
    for (const stack = [...this.roots].reverse(); stack.length; ) {
      const node = stack.pop();
      if (showsDetail || !node.event?.detail) rows.push(node);
      if (node.children && !node.folded) {
        for (let n = node.children.length; n--; ) stack.push(node.children[n]);
      }
    }
    return rows;
  }
}
