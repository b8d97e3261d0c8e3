// What needs a person: the effects in doubt, and the approvals and questions that wait.
import { badge, button, dim, fill, h, kindTag, table, tableRow, whenChanged } from "../base/dom.js";
import { age, count, time } from "../base/format.js";
import { needsLink, runLink } from "../base/links.js";
import { Poll, request } from "../base/server.js";
import { members } from "../base/values.js";
import { decideButtons, killButton, mayOperate, needsRole, resolveButtons } from "./actions.js";
import { filteredPage } from "./filters.js";
import { labelsOf } from "./run-table.js";

const EVERY_MS = 5000;
const CARDS_AT_ONCE = 20;
const ATTEMPT_COLUMNS = [["Attempt (UTC)", "when"], ["Ending"], ["Run"]];
const ENDING_TONES = {
  unknown: "doubt",
  refused: "plain",
  not_applied: "warn",
  found_not_applied: "warn",
};

export async function loadNeeds(query, signal) {
  const [{ effects }, { approvals }] = await Promise.all(
    ["/effects", "/approvals"].map((path) => request(path, { query, signal })),
  );
  if (!query.size)
    dispatchEvent(new CustomEvent("needs", { detail: effects.length + approvals.length }));
  return { effects, approvals };
}

export function needsScreen({ query, leaving, me }) {
  const results = h(".needs"),
    done = h(".notice.good", { role: "status", hidden: true });
  const first = { effects: 0, approvals: 0 }; // Where the page of each list begins.

  const poll = new Poll(leaving, async (signal) => {
    const all = await loadNeeds(query, signal),
      pages = {};
    for (const [name, list] of Object.entries(all)) {
      if (first[name] >= list.length) first[name] = 0;
      pages[name] = {
        total: list.length,
        start: first[name],
        items: list.slice(first[name], first[name] + CARDS_AT_ONCE),
      };
    }
    const stories = pages.effects.items.map((each) =>
      request(`/effects/${each.effect_id}`, { signal }),
    );
    pages.effects.items = await Promise.all(stories);
    draw(pages);
    for (const each of results.querySelectorAll("[data-since]"))
      each.textContent = age(Date.now() - Date.parse(each.dataset.since));
    return EVERY_MS;
  });

  const recorded = (what) => () => {
    Object.assign(done, { hidden: false, textContent: `Recorded your decision on ${what}.` });
    poll.now();
  };

  function listOf(name, title, none, { total, start, items }, cardOf) {
    const turn = (text, to) => button(text, () => ((first[name] = to), poll.now()));
    return [
      h("h2", null, title, total > 0 && badge(count(total), "doubt")),
      total ? items.map((each) => cardOf(each, me, recorded)) : h("p.dim", null, none),
      total > CARDS_AT_ONCE &&
        h(
          ".pager",
          null,
          start > 0 && turn("Older", start - CARDS_AT_ONCE),
          dim(`${count(start + 1)} to ${count(start + items.length)} of ${count(total)}`),
          start + items.length < total && turn("Newer", start + CARDS_AT_ONCE),
        ),
    ];
  }

  const draw = whenChanged(({ effects, approvals }) =>
    fill(
      results,
      listOf("effects", "Effects in doubt", "No effect is in doubt.", effects, effectCard),
      listOf(
        "approvals",
        "Waiting for a decision",
        "Nothing waits for a person.",
        approvals,
        approvalCard,
      ),
    ),
  );

  const refresh = (filters) => ((query = filters), poll.now());
  const page = { title: "Needs a person", query, linkOf: needsLink, refresh };
  return filteredPage(page, poll.notice, done, results);
}

function sinceOf(words, at) {
  const length = h("b");
  length.dataset.since = at;
  return at && dim(`${words} for `, length, ", since ", time(at));
}

function effectCard(effect, me, recorded) {
  const tool = effect.tool_ref.replace(/^tool:/, ""),
    shortId = effect.effect_id.replace("sha256:", "").slice(0, 12);
  const attempts = effect.attempts.map((each) =>
    tableRow(ATTEMPT_COLUMNS, [
      time(each.at, { zone: "" }),
      h(
        ".badges",
        null,
        badge(each.ending.replaceAll("_", " "), ENDING_TONES[each.ending] ?? "good"),
        dim(
          each.error ?? (each.outcome === "open" ? "never ended" : ""),
          each.by && `by ${each.by}`,
          each.comment && `: ${each.comment}`,
        ),
      ),
      h("a.go", { href: runLink(each.run_id, each.sequence_index) }, each.run_id),
    ]),
  );
  return h(
    "section.need",
    null,
    h(
      ".title",
      null,
      kindTag("tool"),
      h("h3", null, tool),
      h("code.dim", null, shortId),
      labelsOf(effect),
      h("span.gap"),
      sinceOf("In doubt", effect.since),
    ),
    effect.arguments
      ? members(effect.arguments)
      : h("p.dim", null, "Its arguments were not captured."),
    attempts.length
      ? table(ATTEMPT_COLUMNS, attempts)
      : h("p.dim", null, "Its runs have left the journal."),
    h(
      ".actions",
      null,
      mayOperate(me)
        ? [
            dim("Look it up in the system of record, and then:"),
            resolveButtons(effect, tool, recorded(tool)),
          ]
        : needsRole(`wakelog effects resolve ${shortId}`),
    ),
  );
}

function approvalCard(approval, me, recorded) {
  const { run_id, run_name, kind, subject } = approval,
    onDone = recorded(approval.name);
  const decide =
    kind === "question"
      ? dim("The host answers this when it resumes the run.")
      : mayOperate(me)
        ? decideButtons(approval, onDone)
        : needsRole(`wakelog approve ${run_id}`);
  return h(
    "section.need",
    null,
    h(
      ".title",
      null,
      kindTag(kind),
      h("h3", null, approval.name),
      dim("in ", h("a.go", { href: runLink(run_id) }, run_name)),
      labelsOf(approval),
      h("span.gap"),
      sinceOf("Waiting", approval.since),
    ),
    subject != null
      ? members(subject)
      : kind === "approval" && h("p.dim", null, "Its subject was not captured."),
    approval.expires_at && h("p.dim", null, "It expires at ", time(approval.expires_at), "."),
    h(".actions", null, decide, mayOperate(me) && killButton(run_id, run_name, onDone)),
  );
}
