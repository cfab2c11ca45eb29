-- While any snapshot is open, as during a pg_dump, the old versions of a row stay, and a look-up walks them all. So
-- nothing is updated by every commit. A row that is updated every second has a `generation` in its key, which rises
-- with every few updates. Its newest version is then at the high end of the index, behind only those few.

-- A namespace's row now changes only with its server. The head is the end of the log.
ALTER TABLE muster_counter
  DROP head, DROP head_batch, DROP lazy, DROP sole_agent, DROP sole_epoch, DROP turn_agent, DROP turn_from_ms,
  DROP turn_until_ms,
  ADD server_id text,  -- the system identifier and timeline of the server that was last joined
  ADD waits_for_standby boolean NOT NULL DEFAULT false,
  ADD failovers bigint NOT NULL DEFAULT 0;

-- `dead_bytes` is the space of pruned chunks that vacuum has yet to free, in about `dead_rows` rows.
ALTER TABLE muster_checkpoint
  ADD steps bigint NOT NULL DEFAULT 0, ADD generation bigint NOT NULL DEFAULT 0,
  ADD dead_rows bigint NOT NULL DEFAULT 0, ADD dead_bytes bigint NOT NULL DEFAULT 0,
  DROP CONSTRAINT muster_checkpoint_pkey, ADD PRIMARY KEY (registry, generation);

CREATE TABLE muster_last_heartbeat (
  registry bigint NOT NULL,
  agent bigint NOT NULL,
  generation bigint NOT NULL,
  heartbeat_count bigint NOT NULL,
  applied bigint NOT NULL,
  heartbeat_ms bigint NOT NULL,
  PRIMARY KEY (registry, agent, generation)
);
INSERT INTO muster_last_heartbeat SELECT registry, agent, beat / @generation@, beat, applied, beat_ms FROM muster_agent;

ALTER TABLE muster_agent RENAME beat_ms TO joined_ms;
ALTER TABLE muster_agent
  DROP beat, DROP applied, DROP listens, ADD capacity_bytes bigint NOT NULL DEFAULT 0,
  ADD silent_ms bigint NOT NULL DEFAULT 0, ADD silent_as_of bigint NOT NULL DEFAULT 0;

-- What each agent wants a NOTIFY for.
CREATE TABLE muster_interest (
  registry bigint NOT NULL,
  agent bigint NOT NULL,
  only_deletes boolean NOT NULL,
  name bytea NOT NULL,
  PRIMARY KEY (name, registry, agent, only_deletes)
);

-- Who may commit next. A row applies only while the log ends at `head`, so a commit need not touch it.
CREATE TABLE muster_reservation (
  registry bigint NOT NULL,
  head bigint NOT NULL,
  agent bigint NOT NULL,
  reserved_from_ms bigint NOT NULL,
  reserved_until_ms bigint NOT NULL,
  PRIMARY KEY (registry, head)
);

-- The contended commits that are known to have reached the disk: see muster_flush.
CREATE TABLE muster_flushed (
  registry bigint NOT NULL,
  revision bigint NOT NULL,
  PRIMARY KEY (registry, revision)
);

-- The contents of a chunk that was spooled. The spool points to it, and after the commit the log does.
CREATE TABLE muster_piece (
  piece bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  headers bytea[] NOT NULL,
  bodies bytea NOT NULL
);
ALTER TABLE muster_piece ALTER headers SET STORAGE EXTERNAL, ALTER bodies SET STORAGE EXTERNAL;

DROP TABLE muster_spool;
-- Chunks of a batch that is still being uploaded. `place` is how many of its changes come before the chunk.
CREATE TABLE muster_spool (
  registry bigint NOT NULL,
  agent bigint NOT NULL,
  place bigint NOT NULL,
  batch bigint NOT NULL,
  piece bigint NOT NULL,
  changes integer NOT NULL,
  bytes integer NOT NULL,
  PRIMARY KEY (registry, agent, place)
);

-- A chunk has either `piece`, or `headers` and `bodies`. `bytes` is the space that it takes, and the totals run through
-- the namespace's log up to and including it. A contended commit was visible before it was durable.
ALTER TABLE muster_log RENAME heads TO headers;
ALTER TABLE muster_log
  ALTER headers DROP NOT NULL, ALTER bodies DROP NOT NULL, ADD piece bigint, ADD total_events bigint,
  ADD total_bytes bigint, ADD bytes integer, ADD contended boolean NOT NULL DEFAULT false;
UPDATE muster_log SET bytes = size, total_events = sizes.total_events, total_bytes = sizes.total_bytes
FROM (SELECT ctid, size, sum(last_revision - first_revision + 1) OVER log AS total_events,
             sum(size) OVER log AS total_bytes
      FROM muster_log, LATERAL (SELECT 200 + pg_column_size(headers) + length(bodies) AS size) chunk
      WINDOW log AS (PARTITION BY registry ORDER BY last_revision)) sizes
WHERE muster_log.ctid = sizes.ctid;

-- A record with no `created` counts as created at its `revision` and `time_ms`.
ALTER TABLE muster_record ADD created bigint, ADD created_ms bigint, ADD version bigint NOT NULL DEFAULT 1;

-- A routine cannot be replaced by one with other parameters. Agents of schema 1 then fail, connect again, find this
-- schema too new, and stop.
DROP ROUTINE IF EXISTS muster_now_ms, muster_begin, muster_flush, muster_tail, muster_read, muster_scan, muster_join,
  muster_drop_spool, muster_spool, muster_listen, muster_heartbeat, muster_conflicts, muster_try_append, muster_append,
  muster_share, muster_fold, muster_try_tidy, muster_tidy;

-- Schema 1 kept what default privileges gave away, so finish.sql is to treat all of its objects as new.
SET LOCAL muster.existing_objects = '{}';
