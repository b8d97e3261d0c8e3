"""The index's tables. They hold only what the journal does, so another version makes them anew."""

import msgspec

from wakelog.query.database import Database, Unwritable
from wakelog.views.prices import Price

VERSION = 5

PROGRESS = "wakelog_index_progress"
RUNS = "wakelog_index_run_rows"
CALLS = "wakelog_index_call_rows"
TERMS = "wakelog_index_terms"
CELLS = "wakelog_index_cells"

_TABLES = f"""
    CREATE TABLE {PROGRESS} (version bigint NOT NULL, progress {{bytes}} NOT NULL);

    CREATE TABLE {RUNS} (
        id bigint PRIMARY KEY, run_id text NOT NULL, state text NOT NULL, name text NOT NULL,
        started_at text, ended_at text, event_count bigint, segment_count bigint,
        tenant text, "user" text, session text, error text, duration_ms double precision,
        totals {{bytes}}, latest bigint NOT NULL, started_us bigint, last_us bigint,
        latest_id text, end_index bigint, labels {{bytes}}, waits {{bytes}}, problem text,
        watched_until bigint, reading {{bytes}}, is_mixed integer, has_strays integer
    ) {{clustered}};
    CREATE UNIQUE INDEX {RUNS}_run_id ON {RUNS} (run_id);
    CREATE INDEX {RUNS}_latest ON {RUNS} (latest, name, run_id);
    CREATE INDEX {RUNS}_started ON {RUNS} (started_us);
    CREATE INDEX {RUNS}_last_us ON {RUNS} (last_us);
    CREATE INDEX {RUNS}_state ON {RUNS} (state, latest);
    CREATE INDEX {RUNS}_watched ON {RUNS} (watched_until) WHERE watched_until IS NOT NULL;
    CREATE INDEX {RUNS}_strays ON {RUNS} (id) WHERE has_strays = 1;
    CREATE INDEX {RUNS}_waiting ON {RUNS} (latest) WHERE waits IS NOT NULL;

    CREATE TABLE {CALLS} (
        run bigint, segment integer, position bigint, parent bigint, scope bigint,
        kind text, name text, agent text, tenant text, "user" text, session text,
        started_us bigint, duration_us bigint, bucket integer, outcome text,
        error text, failures integer DEFAULT 0, refusals integer DEFAULT 0,
        effect_id text, effect_state text, provider text,
        operation text, response_model text, finish_reason text, first_token_us bigint,
        input_tokens bigint, output_tokens bigint, cached_input_tokens bigint,
        reasoning_tokens bigint, cache_write_tokens bigint,
        cost double precision, currency text, cost_source text,
        PRIMARY KEY (run, segment, position)
    ) {{clustered}};
    CREATE INDEX {CALLS}_started ON {CALLS} (started_us);
    CREATE INDEX {CALLS}_effect ON {CALLS} (effect_id) WHERE effect_id IS NOT NULL;

    CREATE TABLE {TERMS} (
        term text {{bytewise}}, run bigint, scope bigint, PRIMARY KEY (term, run, scope)
    ) {{clustered}};
    CREATE INDEX {TERMS}_run ON {TERMS} (run, scope);

    CREATE TABLE {CELLS} (
        rollup integer, period bigint, shape bigint,
        kind text, name text, error text, tenant text, agent text, run_name text, totals {{bytes}},
        PRIMARY KEY (rollup, period, shape)
    )"""

# These two views are documented, and keep their columns when the tables under them change.
_SHARED_VIEWS = f"""
    CREATE INDEX {CALLS}_time ON {CALLS} USING brin (to_timestamp(started_us / 1e6::float8));

    CREATE VIEW wakelog_index_runs AS
    SELECT run_id, name, state, to_timestamp(started_us / 1e6::float8) AS started_at, duration_ms,
        tenant, "user" AS user_id, session, error, event_count, segment_count
    FROM {RUNS};

    CREATE VIEW wakelog_index_calls AS
    SELECT r.run_id, r.name AS run_name, segment, position AS sequence_index,
        parent AS parent_index, kind, c.name, agent, c.tenant, c."user" AS user_id, c.session,
        to_timestamp(c.started_us / 1e6::float8) AS started_at,
        duration_us / 1e3::float8 AS duration_ms, outcome, c.error, failures, refusals,
        effect_id, effect_state, provider, operation, response_model, finish_reason,
        first_token_us / 1e3::float8 AS time_to_first_token_ms, input_tokens, output_tokens,
        cached_input_tokens, cache_write_tokens, reasoning_tokens, cost, currency, cost_source
    FROM {CALLS} c JOIN {RUNS} r ON r.id = c.run"""


class Progress(msgspec.Struct):
    """How far the index has read its journal."""

    revision: int = 0  # Each commit raises this.
    floor: int = 0  # Every segment up to this position has been seen.
    floor_segment: tuple[str, str] = ("", "")  # The run id and the segment id at that position.
    removals: str | None = ""  # The journal's mark of removals, when it was last compared whole.
    prices: dict[str, Price] = {}
    has_problems: bool = False  # Some run could not be read whole.


def progress_of(database: Database) -> Progress | None:
    """Return None if the tables are those of an older version."""
    ((version, text),) = database.rows(f"SELECT version, progress FROM {PROGRESS}")
    if version > VERSION:
        raise Unwritable("the index belongs to a later release of Wakelog")
    return msgspec.json.decode(text, type=Progress) if version == VERSION else None


def save(database: Database, progress: Progress) -> None:
    database.rows(f"UPDATE {PROGRESS} SET progress = ?", msgspec.json.encode(progress))


def is_ready(database: Database) -> bool:
    return database.has(PROGRESS) and progress_of(database) is not None


def create(database: Database) -> None:
    """Make the tables, inside the transaction that may write."""
    cascade = " CASCADE" if database.is_shared else ""
    for table in (PROGRESS, RUNS, CALLS, TERMS, CELLS):
        database.rows(f"DROP TABLE IF EXISTS {table}{cascade}")
    database.rows(_TABLES.format(**database.words._asdict()))
    if database.is_shared:
        database.rows(_SHARED_VIEWS)
    database.rows(f"INSERT INTO {PROGRESS} VALUES (?, ?)", VERSION, b"{}")


def empty(database: Database) -> None:
    """Delete every row, and keep the tables with what has been granted on them."""
    for table in (RUNS, CALLS, TERMS, CELLS):
        database.rows(f"DELETE FROM {table}")
    save(database, Progress(revision=(progress_of(database) or Progress()).revision + 1))
