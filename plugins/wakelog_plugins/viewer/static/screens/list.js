// The list of runs, newest first. It holds one page, and keeps that current.
import { button, dim, fill, h, table, tableRow, whenChanged } from "../base/dom.js";
import { diffLink, overviewLink, replaceAddress, runsLink, withChanges } from "../base/links.js";
import { Poll, request } from "../base/server.js";
import { emptyJournal } from "./empty.js";
import { archivesNote, filterBar } from "./filters.js";
import { RUN_COLUMNS, clockOf, runCells } from "./run-table.js";

const COLUMNS = [["", "tick"], ...RUN_COLUMNS];
const PAGE_SIZE = 50;
const EVERY_MS = 3000;

export function listScreen({ query, leaving, kept }) {
  // `befores` has the place at which each page after the first begins. `ticked` maps ids to names.
  Object.assign(kept, { befores: [], ticked: new Map(), scrollTop: 0, ...kept });
  const results = h("div"),
    ticks = h(".ticks"),
    overview = h("a.dim", null, "Totals of these runs");
  const search = h("input", {
    type: "search",
    placeholder: "Search by name or id  ( / )",
    value: query.get("q") ?? "",
    "aria-label": "Search",
    oninput: () => filter(withChanges(query, { q: search.value.trim() })),
  });

  const poll = new Poll(leaving, async (signal) => {
    const page = withChanges(query, { limit: PAGE_SIZE, before: kept.befores.at(-1) });
    kept.reply = await request("/runs", { query: page, signal });
    const isEmpty = !kept.reply.runs.length && !kept.reply.next && !kept.befores.length;
    const firstSteps = isEmpty && !kept.reply.archives_left_out && (await emptyJournal(signal));
    draw([kept.reply, kept.befores, String(query), Boolean(firstSteps), clockOf(kept.reply.runs)]);
    if (firstSteps && !results.querySelector("pre")) fill(results, firstSteps);
    return EVERY_MS;
  });

  // A tick on a run that the new filters hide would count unseen.
  function filter(filters) {
    query = filters;
    replaceAddress(runsLink(query));
    kept.befores = [];
    kept.isRefiltered = true;
    poll.now();
  }

  function turn(befores) {
    kept.befores = befores;
    element.scrollTop = 0;
    poll.now();
  }

  const draw = whenChanged(([reply, befores]) => {
    const { runs, next } = reply;
    overview.href = overviewLink(withChanges(query, { q: null }));
    const focused = results.contains(document.activeElement) && document.activeElement.href;
    fill(
      results,
      archivesNote(reply),
      runs.length
        ? table(
            COLUMNS,
            runs.map((run) => tableRow(COLUMNS, [tickOf(run), ...runCells(run)])),
          )
        : h("p.empty.dim", null, "No run matches."),
      h(
        ".pager",
        null,
        befores.length > 0 && [
          button("Newer runs", () => turn(befores.slice(0, -1))),
          dim(`Page ${befores.length + 1}`),
        ],
        next && button("Older runs", () => turn([...befores, next])),
      ),
    );
    if (focused)
      links()
        .find((link) => link.href === focused)
        ?.focus({ preventScroll: true });
    for (const id of kept.isRefiltered ? kept.ticked.keys() : []) {
      if (!runs.some((run) => run.run_id === id)) kept.ticked.delete(id);
    }
    kept.isRefiltered = false;
    drawTicks();
  });

  function tickOf(run) {
    const onchange = ({ target }) => {
      if (target.checked) kept.ticked.set(run.run_id, run.name);
      else kept.ticked.delete(run.run_id);
      drawTicks();
    };
    return h("input", {
      type: "checkbox",
      value: run.run_id,
      "aria-label": "Choose for comparison",
      onchange,
    });
  }

  // The older run goes on the left, unless the two are on different pages.
  function drawTicks() {
    const boxes = [...results.querySelectorAll("input")],
      { ticked } = kept;
    for (const box of boxes) box.checked = ticked.has(box.value);
    const here = boxes.filter((box) => box.checked).map((box) => box.value);
    const compare = button(
      "Compare",
      () => (location.hash = diffLink(...(here.length === 2 ? here.toReversed() : ticked.keys()))),
    );
    const elsewhere =
      ticked.size > here.length ? `, ${ticked.size - here.length} on another page` : "";
    fill(
      ticks,
      ticked.size > 0 && [
        dim(`${ticked.size} ticked${elsewhere}`),
        button("Clear", () => (ticked.clear(), drawTicks()), "link"),
      ],
      Object.assign(compare, { disabled: ticked.size !== 2, title: "Tick two runs" }),
    );
  }

  const links = () => [...results.querySelectorAll("a.run-name")];

  function onkeydown(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key],
      all = links();
    const isTyping = event.target.matches("select, input:not([type=checkbox])");
    if (event.key === "/" && !isTyping) search.focus();
    else if (step && (!isTyping || event.target === search))
      (all[all.indexOf(event.target) + step] ?? search).focus();
    else return;
    event.preventDefault();
  }

  document.addEventListener("keydown", onkeydown, { signal: leaving });
  document.title = "Runs · Wakelog";
  const element = h(
    ".page",
    { onscroll: () => element.isConnected && (kept.scrollTop = element.scrollTop) },
    h(".title", null, h("h1", null, "Runs"), overview, h("span.gap"), ticks),
    filterBar(() => query, filter, search),
    poll.notice,
    results,
  );
  return {
    element,
    onShown() {
      if (kept.reply) draw([kept.reply, kept.befores, String(query), false, false]);
      element.scrollTop = kept.scrollTop;
      search.focus({ preventScroll: true });
    },
  };
}
