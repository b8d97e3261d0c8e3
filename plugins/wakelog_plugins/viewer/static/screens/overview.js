// The overview: figures over time, and by tool, model, tenant and error. Each leads to its runs.
import { button, dim, fill, h, table, tableRow, whenChanged } from "../base/dom.js";
import { compact, cost, count, duration, tokens } from "../base/format.js";
import { overviewLink, runsLink, withChanges } from "../base/links.js";
import { Poll, request } from "../base/server.js";
import { chartsOf } from "./charts.js";
import { emptyJournal } from "./empty.js";
import { archivesNote, filteredPage } from "./filters.js";

const EVERY_MS = 10_000;
const ROWS_AT_FIRST = 8;

const FIGURES = {
  Runs: (row) => count(row.runs),
  Calls: (row) => count(row.calls),
  Failures: (row) => h(row.failures ? "b.bad.toned" : "span.dim", null, count(row.failures)),
  Refusals: (row) => h(row.refusals ? "b.warn.toned" : "span.dim", null, count(row.refusals)),
  p50: (row) => duration(row.p50_ms),
  p95: (row) => duration(row.p95_ms),
  Tokens: (row) => tokens(row, compact),
  Cost: cost,
};
const GROUPS = {
  tool: ["Calls", "Failures", "Refusals", "p50", "p95"],
  error: ["Failures", "Refusals"],
  model: ["Calls", "Failures", "p95", "Tokens", "Cost"],
  tenant: ["Runs", "Calls", "Failures", "Tokens", "Cost"],
};

export function overviewScreen({ query, leaving, kept }) {
  const results = h("div");
  const linkTo = (changes) => runsLink(withChanges(query, changes));

  const poll = new Poll(leaving, async (signal) => {
    const reply = await request("/overview", { query, signal });
    const isBare = !reply.total.runs && !reply.total.calls && !reply.archives_left_out;
    const firstSteps = isBare && (await emptyJournal(signal));
    if (firstSteps) fill(results, firstSteps);
    else draw([reply, String(query)]);
    return EVERY_MS;
  });

  const draw = whenChanged(([reply]) => {
    const isEmpty = !reply.total.runs && !reply.total.calls;
    fill(
      results,
      archivesNote(reply),
      isEmpty
        ? h("p.empty.dim", null, "No run matches. Try a longer time range.")
        : [
            h(".charts", null, chartsOf(reply, linkTo)),
            h(
              ".groups",
              null,
              Object.keys(GROUPS).map((key) => groupOf(key, reply[key], linkTo, kept)),
            ),
          ],
    );
  });

  const refresh = (filters) => ((query = filters), poll.now());
  const page = { title: "Overview", query, linkOf: overviewLink, refresh };
  return filteredPage(page, poll.notice, results);
}

function groupOf(key, { rows, count: all }, linkTo, kept) {
  if (!rows.some((row) => row.name !== null)) return null;
  const columns = [
    [`By ${key}`, "main"],
    ...GROUPS[key].map((name) => [name, ["Tokens", "Cost"].includes(name) ? "figure" : "number"]),
  ];
  const cell = (row, content, narrower) =>
    row.name === null
      ? content
      : h("a", { href: linkTo({ ...narrower, [key]: row.name }) }, content);
  const rowOf = (row) =>
    tableRow(columns, [
      cell(row, row.name ?? dim("no tenant")),
      ...GROUPS[key].map((name) =>
        cell(
          row,
          FIGURES[name](row),
          ["Failures", "Refusals"].includes(name) ? { error: "*" } : {},
        ),
      ),
    ]);
  const section = h("section.group");
  function draw() {
    const shown = kept[key] ? rows : rows.slice(0, ROWS_AT_FIRST);
    return fill(
      section,
      table(columns, shown.map(rowOf)),
      shown.length < all &&
        h(
          ".pager",
          null,
          dim(`${count(shown.length)} of ${count(all)}, by failures and then by calls`),
          !kept[key] && button("Show more", () => ((kept[key] = true), draw()), "link"),
        ),
    );
  }
  return draw();
}
