"use strict";
// The call tree. Only the rows on the screen exist, so its size does not matter.

const ROW_HEIGHT = 28;

class Waterfall {
  rows = [];
  selected = null;
  showsDetail = false;

  constructor(model, onSelect) {
    Object.assign(this, { model, onSelect, sheet: h(".sheet") });
    this.element = h(".waterfall", {
      tabIndex: 0, role: "tree", "aria-label": "Calls",
      onscroll: () => this.draw(), onkeydown: (event) => this.#key(event),
    }, this.sheet);
    new ResizeObserver(() => this.draw()).observe(this.element);
  }

  update() {
    const { scrollTop, clientHeight, scrollHeight } = this.element;
    const follows = this.model.status.live && scrollTop + clientHeight >= scrollHeight - ROW_HEIGHT;
    this.rows = this.model.rows(this.showsDetail);
    this.sheet.style.height = `${this.rows.length * ROW_HEIGHT}px`;
    if (follows) this.element.scrollTop = this.element.scrollHeight;
    this.draw();
  }

  select(node) {
    if (!node) return;
    this.selected = node;
    if (!this.rows.includes(node)) {
      for (let above = node.parent; above; above = above.parent) above.folded = false;
      this.showsDetail ||= Boolean(node.event?.detail);
      this.update();
    }
    const top = this.rows.indexOf(node) * ROW_HEIGHT, { scrollTop, clientHeight } = this.element;
    if (top < scrollTop) this.element.scrollTop = top;
    else if (top + ROW_HEIGHT > scrollTop + clientHeight) this.element.scrollTop = top + ROW_HEIGHT - clientHeight;
    this.draw();
    this.onSelect(node);
  }

  draw() {
    const first = Math.max(Math.floor(this.element.scrollTop / ROW_HEIGHT) - 5, 0);
    const shown = this.rows.slice(first, first + Math.ceil(this.element.clientHeight / ROW_HEIGHT) + 10);
    const doubts = new Set(this.model.inDoubt);
    this.sheet.replaceChildren(...shown.map((node, n) => this.#row(node, first + n, doubts.has(node))));
  }

  #key(event) {
    const at = this.rows.indexOf(this.selected), node = this.selected;
    const move = (to) => this.select(this.rows[Math.min(Math.max(to, 0), this.rows.length - 1)]);
    const action = {
      ArrowDown: () => move(at + 1), j: () => move(at + 1),
      ArrowUp: () => move(at - 1), k: () => move(at - 1),
      Home: () => move(0), End: () => move(Infinity),
      ArrowRight: () => this.#fold(node, false),
      ArrowLeft: () => (node?.children?.length && !node.folded ? this.#fold(node, true) : this.select(node?.parent)),
    }[event.key];
    if (action && !event.altKey && !event.metaKey) action(event.preventDefault());
  }

  #fold(node, folded) {
    if (node) node.folded = folded;
    this.update();
  }

  #row(node, number, isInDoubt) {
    const { from, to, isLive } = this.model, percent = (time) => `${(100 * time) / (to - from || 1)}%`;
    const folds = node.children?.some((child) => this.showsDetail || !child.event?.detail);
    const toggle = h("span.toggle", { onpointerdown: () => folds && this.#fold(node, !node.folded) },
      folds && (node.folded ? "▸" : "▾"));
    const tone = node.tone ?? (node.end?.outcome === "failed" || (node.start && !node.end && !isLive) ? "bad" : "");
    const label = node.event
      ? [h(`span.note.${node.event.phase ? "phase" : tone}`, null, (node.event.phase ?? node.event.kind).replaceAll("_", " ")),
         h("span.name.dim", null, node.event.said)]
      : [kindTag(node.kind), h("span.name", null, node.name, node.start.tool_version != null && `@${node.start.tool_version}`)];
    const bar = node.event
      ? h(`span.dot.${tone}`, { style: { left: percent(node.at - from) } })
      : h(`span.bar.${tone || (["run", "tool", "agent", "model"].includes(node.kind) ? node.kind : "step")}`,
          { style: { left: percent(node.at - from), width: percent(node.length ?? to - node.at) } });
    return h(".row", {
      role: "treeitem", "aria-level": node.depth + 1, "aria-selected": node === this.selected,
      style: { top: `${number * ROW_HEIGHT}px` }, onpointerdown: () => this.select(node),
    },
      h(".label", { style: { paddingLeft: `${Math.min(node.depth, 20) * 16 + 6}px` } }, toggle, label,
        badgesOf(node, isInDoubt, isLive)),
      h(".track", null, bar), h(".time", null, node.event ? "" : duration(node.length)));
  }
}

function badgesOf(node, isInDoubt, isLive) {
  const { start, end } = node;
  if (!start) return [node.event.failed && badge("failed"), node.redacted && badge("redacted")];
  return [
    !end && (isLive ? badge("running", "live") : badge("never ended", "bad")),
    end?.outcome === "failed" && badge(String(end.runtime_error_code ?? end.reason), "bad"),
    ["paused", "cancelled", "abandoned"].includes(end?.outcome) && badge(end.outcome),
    isInDoubt && badge("effect in doubt", "doubt"),
    end?.effect_state === "not_dispatched" && badge("not run"),
    end?.result_origin === "read_back" ? badge("read back, not run", "good")
      : start.identical_invocation_number && badge(`repeat ${start.identical_invocation_number}`),
    end?.usage && badge(`${end.usage.input_tokens ?? "?"} → ${end.usage.output_tokens ?? "?"} tokens`),
    node.redacted && badge("redacted"),
  ];
}
