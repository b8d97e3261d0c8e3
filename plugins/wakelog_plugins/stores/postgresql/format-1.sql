-- Format 1. The key of each table of events starts with run_id, so it can be partitioned by run.

CREATE SEQUENCE wakelog_positions;

CREATE TABLE wakelog_segments (
    run_id text COLLATE "C" NOT NULL,
    number integer NOT NULL,
    segment_id text NOT NULL,
    header bytea NOT NULL,
    start_index bigint NOT NULL,
    started_at text,
    imported boolean NOT NULL,
    position bigint NOT NULL,
    end_index bigint NOT NULL,
    state text NOT NULL,
    ended_at text,
    owner bigint,
    PRIMARY KEY (run_id, number)
) WITH (fillfactor = 70);
CREATE INDEX wakelog_segments_position ON wakelog_segments (position);

CREATE TABLE wakelog_rows (
    run_id text COLLATE "C" NOT NULL,
    number integer NOT NULL,
    first_index bigint NOT NULL,
    end_index bigint NOT NULL,
    digest bytea NOT NULL,
    body bytea NOT NULL,
    PRIMARY KEY (run_id, number, end_index)
);
ALTER TABLE wakelog_rows ALTER body SET STORAGE EXTERNAL; -- It is compressed already.

CREATE TABLE wakelog_entries (name text COLLATE "C" PRIMARY KEY, value bytea NOT NULL);

-- The id is the fencing number. A lease that has run out is never renewed.
CREATE TABLE wakelog_leases (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    expires_at timestamptz NOT NULL
);

-- In shards, so that writers do not queue for one row.
CREATE TABLE wakelog_usage (shard integer PRIMARY KEY, stored_bytes bigint NOT NULL);
INSERT INTO wakelog_usage SELECT generate_series(0, 63), 0;

CREATE FUNCTION wakelog_is_alive(lease bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM wakelog_leases WHERE id = lease AND expires_at > clock_timestamp());
END $$;

-- Every position up to this one is committed, or never will be: openers hold the lock shared.
CREATE FUNCTION wakelog_horizon() RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock('wakelog_positions'::regclass::oid::bigint);
    RETURN (SELECT CASE WHEN is_called THEN last_value ELSE 0 END FROM wakelog_positions);
END $$;

-- `Store.append`, in one round trip. It is harmless to repeat.
CREATE FUNCTION wakelog_append(
    lease bigint, batches json, bodies bytea, claims json,
    OUT refused text[], OUT held bytea[], OUT total bigint, OUT is_alive boolean
) LANGUAGE plpgsql AS $$
DECLARE
    b record;
    c record;
    added bigint := 0;
    holder bigint;
BEGIN
    IF current_setting('synchronous_commit') IN ('off', 'local') THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    refused := '{}';
    held := '{}';
    is_alive := wakelog_is_alive(lease);

    FOR b IN
        SELECT run_id, number, segment_id, started_at, imported, first_index, end_index, state,
            ended_at, decode(header, 'base64') AS header, decode(digest, 'base64') AS digest,
            substr(bodies, body_at, body_size) AS body
        FROM json_to_recordset(batches) AS given (
            run_id text, number integer, segment_id text, header text, started_at text,
            imported boolean, first_index bigint, end_index bigint, digest text,
            body_at integer, body_size integer, state text, ended_at text)
    LOOP
        CONTINUE WHEN b.run_id = ANY (refused);
        holder := CASE WHEN NOT b.imported THEN lease END;
        IF b.header IS NOT NULL AND (is_alive OR b.imported) THEN
            PERFORM pg_advisory_xact_lock_shared('wakelog_positions'::regclass::oid::bigint);
            IF b.number > 0 THEN -- This waits for a last commit of the owner that it deposes.
                UPDATE wakelog_segments s SET state = 'interrupted', owner = NULL
                WHERE s.run_id = b.run_id AND s.state = 'recording' AND NOT wakelog_is_alive(s.owner);
            END IF;
            INSERT INTO wakelog_segments
            SELECT b.run_id, b.number, b.segment_id, b.header, b.first_index, b.started_at,
                b.imported, nextval('wakelog_positions'), b.first_index,
                CASE WHEN b.imported THEN 'interrupted' ELSE 'recording' END, NULL, holder
            FROM wakelog_segments s WHERE s.run_id = b.run_id
            HAVING count(*) = b.number AND count(*) FILTER (
                WHERE s.state = 'recording' OR (s.end_index > b.first_index AND NOT b.imported)) = 0
            ON CONFLICT DO NOTHING;
        END IF;
        UPDATE wakelog_segments s
        SET end_index = b.end_index, state = b.state, ended_at = b.ended_at,
            owner = CASE WHEN b.state = 'recording' THEN holder END
        WHERE s.run_id = b.run_id AND s.number = b.number AND s.segment_id = b.segment_id
            AND s.end_index = b.first_index
            AND CASE WHEN s.imported THEN s.state = 'interrupted' ELSE s.owner = holder AND is_alive END;
        IF FOUND THEN
            INSERT INTO wakelog_rows
            VALUES (b.run_id, b.number, b.first_index, b.end_index, b.digest, b.body);
            added := added + length(b.body);
        ELSIF (b.state = 'recording' AND NOT is_alive) OR NOT EXISTS (
            SELECT FROM wakelog_rows r WHERE r.run_id = b.run_id AND r.number = b.number
                AND r.end_index = b.end_index AND r.digest = b.digest
        ) THEN
            refused := refused || b.run_id;
        END IF;
    END LOOP;

    FOR c IN
        SELECT name, run_id, decode(expected, 'base64') AS expected, decode(value, 'base64') AS value
        FROM json_to_recordset(claims) AS given (name text, expected text, value text, run_id text)
    LOOP
        IF c.run_id = ANY (refused) OR c.expected IS NOT DISTINCT FROM c.value THEN
            NULL;
        ELSIF c.expected IS NULL THEN
            INSERT INTO wakelog_entries VALUES (c.name, c.value) ON CONFLICT DO NOTHING;
        ELSIF c.value IS NULL THEN
            DELETE FROM wakelog_entries e WHERE e.name = c.name AND e.value = c.expected;
        ELSE
            UPDATE wakelog_entries e SET value = c.value WHERE e.name = c.name AND e.value = c.expected;
        END IF;
        held := array_append(held, (SELECT e.value FROM wakelog_entries e WHERE e.name = c.name));
    END LOOP;

    -- Always a write, so that a repeated append also waits for the standby.
    UPDATE wakelog_usage SET stored_bytes = stored_bytes + added WHERE shard = pg_backend_pid() % 64;
    total := (SELECT sum(stored_bytes) FROM wakelog_usage);
END $$;
