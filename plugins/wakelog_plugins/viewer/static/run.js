"use strict";
// The page of one run. `eventOf` gives an item's whole event, and `linkTo` notes the selection.

function runPage(runId, { eventOf, linkTo, selectedIndex }) {
  const model = new RunModel();
  const [title, summary, phases] = [h(".title"), h(".summary"), h(".phases")];
  const pane = h("aside", null, h("p.dim", null, "Select a call to see its events. The arrow keys move and fold."));
  const waterfall = new Waterfall(model, (node) => (linkTo(node.index), showDetail(node)));
  const detailSwitch = h("label.dim", null, h("input", {
    type: "checkbox", onchange: (event) => waterfall.update((waterfall.showsDetail = event.target.checked)),
  }), "All events");

  async function showDetail(node) {
    const events = await Promise.all(node.items.map(eventOf));
    if (node !== waterfall.selected) return;
    pane.replaceChildren(
      h("h2", null, node.event ? (node.event.phase ?? node.event.kind).replaceAll("_", " ") : [kindTag(node.kind), node.name]),
      ...events.reverse().map(eventCard));
  }

  // Each press goes on to the next of these nodes.
  function jump(selector, text, nodes) {
    const next = () => (waterfall.select(nodes[(nodes.indexOf(waterfall.selected) + 1) % nodes.length]), waterfall.element.focus());
    return h(`button.${selector}`, { disabled: !nodes.length, onclick: next }, text);
  }

  function draw() {
    const { marked, tokens, status, roots } = model;
    document.title = `${roots[0]?.name ?? runId} · Wakelog`;
    title.replaceChildren(h("h1", null, roots[0]?.name ?? ""), badge(model.state), h("code.dim", null, runId),
      roots[0]?.start.observed ? badge("observed, not gated", "warn") : "", h("span.gap"), integrity(status));
    const alarms = [["bad", "failure", marked.failure], ["doubt", "effect", model.inDoubt, " in doubt"],
      ["warn", "refusal", marked.refusal], ["warn", "pause", marked.pause], ["plain", "redaction", marked.redaction]];
    const used = tokens.calls > tokens.unknown ? `${count(tokens.input)} in, ${count(tokens.output)} out` : "unknown";
    summary.replaceChildren(
      stat("Duration", duration(model.to - model.from)), stat("Events", count(model.eventCount)),
      tokens.calls ? stat("Tokens", used + (tokens.unknown && used !== "unknown" ? `, ${tokens.unknown} unknown` : "")) : "",
      tokens.calls ? stat("Cost", [...model.costs].map(([unit, sum]) => `${sum.toFixed(4)} ${unit}`).join(" + ") || "unknown") : "",
      h("span.gap"),
      ...alarms.filter(([, , nodes]) => nodes.length).map(([tone, noun, nodes, more = ""]) =>
        jump(`badge.${tone}`, `${count(nodes.length)} ${noun}${nodes.length > 1 ? "s" : ""}${more}`, nodes)),
      detailSwitch);
    phases.hidden = !PHASES.some((phase) => marked[phase].length);
    phases.replaceChildren(...PHASES.map((phase) =>
      jump("phase", [phase.replace("_", " "), h("b", null, marked[phase].length || "–")], marked[phase])));
    waterfall.update();
    const wanted = !waterfall.selected && selectedIndex != null && model.rows(true).find((node) => node.index === selectedIndex);
    waterfall.select(wanted);
  }

  let timer = null, wait = 0;
  return {
    element: h(".run", null, title, summary, phases, h(".split", null, waterfall.element, pane)),
    focus: () => waterfall.element.focus(),
    add(items) {
      items.forEach((item) => model.add(item));
      timer ??= setTimeout(() => ((timer = null), (wait = 150), draw()), wait);
    },
  };
}

const stat = (name, value) => h(".stat", null, h("span.dim", null, name), h("b", null, value));

function integrity(status) {
  if (status.type === "error") return badge(status.code === "TraceStorageCorrupt" ? "✕ changed or damaged" : status.code, "bad");
  if (status.file) return badge("exported copy");
  if (status.type === "loading") return badge("checking…");
  return Object.assign(badge("✓ hash chain intact", "good"), { title: "No event was edited. Only a seal shows that none was removed." });
}

const SAID_ELSEWHERE = /_event_id$|^(target_ref|caller_ref|agent_ref|offset_us|duration_us)$/;
const FIRST = ["runtime_error_code", "effect_state", "arguments", "result", "usage"];

function eventCard(event) {
  const { trace_context, evidence, ...payload } = event.payload ?? {};
  const source = event.air_ref?.source_ref;
  const entries = Object.entries({ ...payload, ...(typeof evidence === "object" ? evidence : {}) })
    .filter(([key, value]) => value != null && !SAID_ELSEWHERE.test(key))
    .sort(([a], [b]) => FIRST.includes(b) - FIRST.includes(a));
  if (source) entries.push(["source", source]);
  return h("section", null,
    h("h3", null, event.kind, h("span.dim", null, `#${event.sequence_index}  ${event.observed_at?.slice(11, 23) ?? ""}`)),
    h("dl", null, entries.flatMap(([key, value]) => [h("dt", null, key), h(typeof value === "object" && !value.source_id ? "dd.wide" : "dd", null, shown(value))])),
    h("details", null, h("summary.dim", null, "JSON"), h("pre", null, JSON.stringify(event, null, 2))));
}

function shown(value) {
  const isTable = Array.isArray(value) && value.length && value.every((each) => each?.name && each?.type);
  const text = typeof value === "string" ? value
    : value.source_id ? `${value.source_id}:${value.start_line + 1}`
    : isTable ? value.map((each) => `${each.name}: ${each.type}  ${each.pseudonym ?? ""}`).join("\n")
    : JSON.stringify(value, null, 1);
  return text.slice(0, 20000).split(/(\[redacted:[\w:]+\])/).map((part, n) => (n % 2 ? h("mark", null, part) : part));
}
