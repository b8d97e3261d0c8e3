"use strict";
// Two runs, side by side.

async function diffPage(query, api) {
  const diff = await api.json(`/diff?${query}`);
  const side = (row, name, runId) => {
    const [kind, target] = splitTarget(row.target_ref), call = row[name];
    return h("td", { style: { paddingLeft: `${Math.min(row.depth, 20) * 16 + 12}px` } },
      call && [kindTag(kind), h("a", { href: runLink(runId, call.sequence_index) }, target),
        call.outcome !== "returned" && badge(call.outcome, "bad")]);
  };
  const said = { only_a: "only on the left", only_b: "only on the right", outcome: "other outcome", values: "other values" };
  const rows = diff.rows.flatMap((row, n) => {
    const skipped = row.row - (diff.rows[n - 1]?.row ?? -1) - 1;
    return [
      skipped > 0 && h("tr", null, h("td.dim", { colSpan: 3 }, `… ${count(skipped)} alike`)),
      h(`tr.${row.change}`, null, side(row, "a", diff.run_ids[0]), side(row, "b", diff.run_ids[1]),
        h("td.dim", null, said[row.change], row.row === diff.first_difference && badge("first difference", "doubt"))),
    ];
  });
  document.title = "Comparison · Wakelog";
  const heading = [...diff.run_ids.map((runId) => h("a", { href: runLink(runId) }, runId)), ""];
  return {
    element: h(".page", null,
      h(".title", null, h("h1", null, "Comparison"), h("span.dim", null, `${count(diff.difference_count)} of ${count(diff.row_count)} calls differ`)),
      h("table.diff", null, h("thead", null, h("tr", null, heading.map((cell) => h("th", null, cell)))), h("tbody", null, rows))),
  };
}
