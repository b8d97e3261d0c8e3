// The controls for the filters, which are those of the commands. The address holds their values.
import { STATE_TONES, button, fill, h } from "../base/dom.js";
import { utc } from "../base/format.js";
import { replaceAddress, withChanges } from "../base/links.js";

const RANGES = {
  "15m": "Last 15 minutes",
  "1h": "Last hour",
  "6h": "Last 6 hours",
  "24h": "Last 24 hours",
  "7d": "Last 7 days",
  "30d": "Last 30 days",
};
const HINTS = {
  tenant: "acme",
  user: "ann@example.org",
  session: "chat-17",
  name: "part of a run's name",
  tool: "refund",
  model: "gpt-4o",
  error: "TimeoutError, or * for any",
  where: "order=A-17",
  run: "a whole run id",
  since: "2027-01-31T09:30 (UTC), or 2h",
  until: "2027-02-01 (UTC), or 1h",
};
const INSTANT = /^\d{4}-\d\d-\d\dT[\d:.]+Z$/;

// A screen under a title and the filters. `refresh` is given each new set of them.
export function filteredPage({ title, query, linkOf, refresh }, ...parts) {
  function filter(filters) {
    replaceAddress(linkOf((query = filters)));
    refresh(query);
  }

  document.title = `${title} · Wakelog`;
  const heading = h(".title", null, h("h1", null, title));
  const bar = filterBar(() => query, filter);
  return { element: h(".page", null, heading, bar, ...parts) };
}

// What stands above an answer that does not cover the journal's archives.
export const archivesNote = ({ archives_left_out: left }) =>
  left > 0 && h("p.dim", null, "Archived runs are left out. To see them, serve their archive.");

// Calls `onChange` with the new filters. `current` returns those that hold now.
export function filterBar(current, onChange, ...extras) {
  const range = h("select", { "aria-label": "Time range" });
  const state = h(
    "select",
    { "aria-label": "State" },
    h("option", { value: "" }, "Any state"),
    Object.keys(STATE_TONES).map((name) => h("option", null, name)),
  );
  const name = h(
    "select",
    { "aria-label": "Filter" },
    Object.keys(HINTS).map((each) => h("option", null, each)),
  );
  const value = h("input", { "aria-label": "Value of the filter", placeholder: HINTS.tenant });
  const chips = h(".chips");

  function change(filters) {
    onChange(filters);
    draw();
  }

  function add(event) {
    event.preventDefault();
    const filters = new URLSearchParams(current()),
      text = value.value.trim();
    if (!text || filters.has(name.value, text)) return;
    filters[["since", "until"].includes(name.value) ? "set" : "append"](name.value, text);
    value.value = "";
    change(filters);
  }

  function chip([key, text]) {
    const remove = button("×", () => {
      const filters = new URLSearchParams(current());
      filters.delete(key, text);
      change(filters);
    });
    remove.ariaLabel = `Remove the filter ${key}`;
    const isInstant =
      ["since", "until"].includes(key) && INSTANT.test(text) && !Number.isNaN(Date.parse(text));
    return h(
      "span.chip",
      null,
      h("span.dim", null, key),
      h("span", null, isInstant ? `${utc(text)} UTC` : text),
      remove,
    );
  }

  function draw() {
    const filters = current(),
      since = filters.get("since") ?? "";
    const isPreset = !filters.has("until") && (!since || Object.hasOwn(RANGES, since));
    fill(
      range,
      Object.entries({ ...RANGES, "": "All time" }).map(([value, text]) =>
        h("option", { value }, text),
      ),
      !isPreset && h("option", { value: "other" }, "Other range"),
    );
    range.value = isPreset ? since : "other";
    state.value = filters.get("state") ?? "";
    const hasOwnControl = (key) =>
      key === "q" ||
      (key === "since" && isPreset) ||
      (key === "state" && filters.getAll(key).length < 2);
    fill(chips, [...filters].filter(([key]) => !hasOwnControl(key)).map(chip));
  }

  range.onchange = () => change(withChanges(current(), { since: range.value, until: null }));
  state.onchange = () => change(withChanges(current(), { state: state.value }));
  name.onchange = () => Object.assign(value, { placeholder: HINTS[name.value] }).focus();
  draw();
  return h(
    ".filters",
    null,
    extras,
    range,
    state,
    h("form", { onsubmit: add }, name, value, h("button", null, "Add")),
    chips,
  );
}
