"""On random journals, every filter and every total equals what a plain scan of the events gives."""

import json
import os
import random
import warnings
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import pytest

import scanning
import wakelog
from support import saved
from wakelog.config import loading, settings
from wakelog.journal import archiving
from wakelog.query import catching_up, selecting, tables
from wakelog.query.statistics import KEYS

PRICES = {"priced": {"input": 2, "output": 8}}
ERRORS = [KeyError, OSError, ValueError, TypeError]  # One for each depth.
VALUES = {
    "tenant": ["acme", "ünï", "17"],
    "user": ["ann", "bob"],
    "session": ["s1", "s2", "s3"],
    "tool": ["pay", "look"],
    "model": ["priced", "home-made"],
    "name": ["chat", "cha", "batch", "inner"],
    "state": ["succeeded", "failed", "interrupted", "paused"],
    "error": ["OSError", "ValueError", "KeyError", "AlreadyApplied", "UnverifiedRetry"],
    "where": [{"order": "1"}, {"order": "2"}, {"order": "1", "plan": "pro"}],
}
NOW = datetime.now(UTC)


@wakelog.tool(name="pay", idempotency_key=lambda order: order, ignore=["body"])
def pay(order, body):
    body()


CALLS = [
    wakelog.step(lambda body: body(), name="think"),
    wakelog.agent(lambda body: body(), name="triage"),
    wakelog.agent(lambda body: body(), name="billing"),
    wakelog.tool(lambda body: body(), name="look", read_only=True),
]


class Program(random.Random):
    """Random calls. At a few places it does `interject`, which may ask a question or crash."""

    def interject(self):
        pass

    def terms(self):
        labels = {name: self.choice(VALUES[name]) for name in scanning.LABELS if self.chance(0.5)}
        metadata = {"order": self.choice([1, "1", 2]), "plan": self.choice(["pro", "free"])}
        return labels | ({"metadata": metadata} if self.chance(0.5) else {})

    def chance(self, share):
        return self.random() < share

    def body(self, depth=0):
        for _ in range(self.randrange(5 - depth) if depth < 3 else 0):
            with suppress(*[Exception] * self.chance(0.7)):
                self.call(lambda: self.body(depth + 1))
        if self.chance(0.1):
            self.interject()
        if self.chance(0.15):
            raise ERRORS[depth]

    def call(self, body):
        if self.chance(0.15):
            with wakelog.run("inner", **self.terms()):
                body()
        elif self.chance(0.2):
            pay(self.randrange(1, 12), body)
        elif self.chance(0.3):
            with wakelog.model_call(self.choice(VALUES["model"])) as call:
                if self.chance(0.8):
                    call.usage(input_tokens=self.randrange(900), output_tokens=self.randrange(90))
                if self.chance(0.3):
                    call.usage(cost=self.randrange(99) / 1000, currency=self.choice(["USD", "EUR"]))
                if self.chance(0.2):
                    self.interject()
        else:
            self.choice(CALLS)(body)

    def record(self, pipeline, resume=None):
        terms = {"resume": resume} if resume else self.terms()
        name = self.choice(["chat", "batch"])
        with suppress(*ERRORS, wakelog.WakelogError), pipeline.run(name, **terms) as run:
            if self.chance(0.1):
                wakelog.approval("go")
            self.body()
        return run


def record(program, pipeline):
    program.interject = pipeline.journal.catch_up
    program.record(pipeline)


def resume(program, pipeline):
    if runs := pipeline.journal.runs(state=["failed", "interrupted", "paused"]):
        run_id = program.choice(runs).run_id
        if not pipeline.journal.segments(run_id)[0].segment.imported:
            program.interject = pipeline.journal.catch_up
            program.record(pipeline, run_id)


def crash(program, pipeline):
    def die():
        CALLS[-1](lambda: (pipeline.store.close(), os._exit(0)))

    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if not child:
        try:
            program.interject = die
            program.record(pipeline)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    program.seed(program.random())


def import_from_the_past(program, pipeline):
    program.interject = lambda: None
    with wakelog.Pipeline(store="memory") as elsewhere:
        run_id = program.record(elsewhere).id
        document = json.loads(b"".join(elsewhere.journal.trace(run_id).segments[0].text()))
    at = NOW - timedelta(hours=program.uniform(40, 100))
    for event in document["events"]:
        at += timedelta(minutes=program.uniform(0, 20))
        event["observed_at"] = f"{at:%Y-%m-%dT%H:%M:%S}.{at.microsecond // 1000:03}Z"
    pipeline.import_trace(saved(document))


def archive(program, pipeline):
    runs = [run for run in archiving.select(pipeline.journal).runs if program.chance(0.5)]
    path = Path(f"archive-{program.random()}.sqlite").absolute()

    def opened(file):
        return loading.open_store(settings.resolve({"store": file}), read_only=False)

    archiving.archive(pipeline.journal, runs, path, opened)
    if runs:
        with wakelog.open_journal(path) as journal:
            check(program, journal, questions=3)


def random_filters(program):
    filters = {name: program.choice(each) for name, each in VALUES.items() if program.chance(0.13)}
    since, until = sorted(NOW - timedelta(hours=program.uniform(-9, 100)) for _ in "ab")
    times = {"since": since, "until": until}
    return filters | {name: at for name, at in times.items() if program.chance(0.4)}


def check(program, journal, questions):
    ids = dict.fromkeys(each.segment.run_id for each in journal.store.segments())
    runs = [scanning.scanned_run(journal, run_id, PRICES) for run_id in ids]
    for run, summary in zip(runs, journal.runs(), strict=True):
        expected = msgspec.to_builtins(run.record) | scanning.totals(run.calls)
        assert {name: getattr(summary, name) for name in expected} == expected
    for number in range(questions):
        filters, keys = random_filters(program), program.sample(KEYS, program.randrange(3))
        if number % 4 == 0:  # The totals of runs answer these.
            filters = {name: filters[name] for name in ("since", "until") if name in filters}
            keys = program.sample(["user", "session", "tenant", "name"], 2)
        wanted = [run.record.run_id for run in scanning.matching_runs(runs, filters)]
        assert journal.run_ids(**filters) == wanted, filters
        assert len(list(journal.calls(**filters))) == len(scanning.matching_calls(runs, filters))
        rows = {tuple(map(row.pop, keys)): row for row in journal.stats(keys, **filters)}
        assert rows == scanning.stats(runs, keys, filters), (keys, filters)


def try_seed(seed, monkeypatch):
    if seed % 2:  # Small limits reach the paths that only large journals take.
        monkeypatch.setattr(tables, "_CALLS_AT_ONCE", 7)
        monkeypatch.setattr(catching_up, "AT_ONCE", 3)
        monkeypatch.setattr(selecting, "_FEW", 2)
    Path("pyproject.toml").write_text("[tool.wakelog.prices]\npriced = {input = 2, output = 8}")
    program = Program(seed)
    with wakelog.Pipeline() as pipeline:
        for _ in range(5):
            actions = [record, resume, crash, import_from_the_past, archive]
            for action in program.choices(actions, [8, 3, 2, 6, 1], k=6):
                action(program, pipeline)
            check(program, pipeline.journal, questions=12)
        archive(program, pipeline)
        check(program, pipeline.journal, questions=12)
        pipeline.journal.index.maintain(from_scratch=True)
        check(program, pipeline.journal, questions=12)


def test_the_index_equals_a_scan(either_store, monkeypatch):
    try_seed(1, monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2, 40))
def test_the_index_equals_a_scan_on_many_more_journals(either_store, seed, monkeypatch):
    try_seed(seed, monkeypatch)
