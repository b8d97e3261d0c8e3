"use strict";
// The list of runs, newest first.

const runLink = (runId, index) => `#/run?${new URLSearchParams({ id: runId, ...(index == null ? {} : { at: index }) })}`;

function listPage(query, api) {
  const body = h("tbody"), chosen = new Set(), empty = h("p.empty.dim", { hidden: true }, "No run matches.");
  const more = h("button.more", { hidden: true }, "Older runs");
  const search = h("input", { type: "search", placeholder: "Search by name or id  ( / )", value: query.get("q") ?? "", "aria-label": "Search" });
  const state = h("select", { "aria-label": "State" }, h("option", { value: "" }, "Any state"),
    Object.keys(TONES).map((name) => h("option", { selected: name === query.get("state") }, name)));
  const compare = h("button", { disabled: true, title: "Tick two runs", onclick: () => {
    const [a, b] = chosen;
    location.hash = `#/diff?${new URLSearchParams({ a, b })}`;
  } }, "Compare");
  let turn = 0;

  async function load(before) {
    const filters = Object.entries({ q: search.value, state: state.value }).filter(([, value]) => value), own = ++turn;
    history.replaceState(null, "", `#/?${new URLSearchParams(filters)}`);
    let reply = { runs: [], next: before };
    do reply = await api.json(`/runs?${new URLSearchParams(reply.next ? [...filters, ["before", reply.next]] : filters)}`);
    while (own === turn && !reply.runs.length && reply.next);
    if (own !== turn) return;
    const focused = body.contains(document.activeElement) && document.activeElement.href;
    if (!before) body.replaceChildren();
    body.append(...reply.runs.map(row));
    if (focused) ([...body.querySelectorAll("a")].find((link) => link.href === focused) ?? search).focus();
    Object.assign(more, { hidden: !reply.next, onclick: () => load(reply.next) });
    empty.hidden = body.children.length > 0;
  }

  function row(run) {
    const tick = h("input", { type: "checkbox", checked: chosen.has(run.run_id), "aria-label": "Choose for comparison", onchange: () => {
      chosen[tick.checked ? "add" : "delete"](run.run_id);
      compare.disabled = chosen.size !== 2;
    } });
    return h("tr", null, [tick, h("a", { href: runLink(run.run_id) }, run.name), badge(run.state),
      run.started_at?.slice(0, 19).replace("T", " "), duration(Date.parse(run.ended_at) - Date.parse(run.started_at)),
      count(run.event_count), h("code.dim", null, run.run_id)].map((cell) => h("td", null, cell)));
  }

  function onkeydown(event) {
    const links = [...body.querySelectorAll("a")], step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "/" && event.target !== search) search.focus(event.preventDefault());
    else if (step && event.target !== state) (links[links.indexOf(document.activeElement) + step] ?? search).focus(event.preventDefault());
  }

  search.oninput = state.onchange = () => load();
  load();
  document.title = "Runs · Wakelog";
  const heading = ["", "Run", "State", "Started (UTC)", "Duration", "Events", "Id"].map((name) => h("th", null, name));
  return {
    element: h(".page", { onkeydown }, h(".title", null, h("h1", null, "Runs"), h("span.gap"), search, state, compare),
      h("table", null, h("thead", null, h("tr", null, heading)), body), empty, more),
    focus: () => search.focus(),
  };
}
