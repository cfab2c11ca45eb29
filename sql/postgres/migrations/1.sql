-- Muster's tables. Ids are positive, and 0 stands for none. Keys and other text from clients are bytea, so that no
-- encoding or collation has a say in them.

-- `version` is the schema's. Agents written for `compatible_from` or later can use it.
CREATE TABLE muster_schema (
  version integer PRIMARY KEY,
  compatible_from integer NOT NULL
);

-- One row for each namespace. Whoever holds it may append.
CREATE TABLE muster_counter (
  registry bigint PRIMARY KEY,
  namespace bytea NOT NULL UNIQUE,
  head bigint NOT NULL DEFAULT 0,
  head_batch bigint NOT NULL DEFAULT 0,
  lazy boolean NOT NULL DEFAULT false,  -- whether the last append may not be durable yet: see muster_flush
  sole_agent bigint NOT NULL DEFAULT 0,
  sole_epoch bigint NOT NULL DEFAULT 0,
  turn_agent bigint NOT NULL DEFAULT 0,
  turn_from_ms bigint NOT NULL DEFAULT 0,
  turn_until_ms bigint NOT NULL DEFAULT 0
);

-- muster_record is as of `revision`, and the log starts at `oldest`. Whoever holds the row may move them on.
CREATE TABLE muster_checkpoint (
  registry bigint PRIMARY KEY,
  revision bigint NOT NULL DEFAULT 0,
  oldest bigint NOT NULL DEFAULT 0
);

CREATE TABLE muster_agent (
  registry bigint NOT NULL,
  agent bigint NOT NULL,
  epoch bigint NOT NULL,
  beat bigint NOT NULL,
  applied bigint NOT NULL DEFAULT 0,
  pid bigint NOT NULL,
  started_ms bigint NOT NULL,
  beat_ms bigint NOT NULL,
  listens boolean NOT NULL DEFAULT false,
  host bytea NOT NULL,
  version bytea NOT NULL,
  PRIMARY KEY (registry, agent)
) WITH (fillfactor = 50);

-- A row is a chunk of events from one commit, which takes a fraction of the work of a row for each event.
-- agent/store/postgres/chunk.h gives its layout, and the view muster_event takes it apart.
CREATE TABLE muster_log (
  registry bigint NOT NULL,
  first_revision bigint NOT NULL,
  last_revision bigint NOT NULL,
  batch bigint NOT NULL,
  time_ms bigint NOT NULL,
  heads bytea[] NOT NULL,
  bodies bytea NOT NULL,
  PRIMARY KEY (registry, last_revision)
) WITH (toast_tuple_target = 8160,
        -- At its usual pace, autovacuum frees pruned rows more slowly than a busy namespace makes them.
        autovacuum_vacuum_scale_factor = 0.05, toast.autovacuum_vacuum_scale_factor = 0.05,
        autovacuum_vacuum_cost_limit = 5000, toast.autovacuum_vacuum_cost_limit = 5000);

-- Chunks of a batch that is still being uploaded. `place` is how many of its changes come before the chunk.
CREATE UNLOGGED TABLE muster_spool (
  registry bigint NOT NULL,
  agent bigint NOT NULL,
  place bigint NOT NULL,
  batch bigint NOT NULL,
  changes integer NOT NULL,
  heads bytea[] NOT NULL,
  bodies bytea NOT NULL,
  PRIMARY KEY (registry, agent, place)
);

-- Half of each page is left free, so that updates need not touch the index.
CREATE TABLE muster_record (
  registry bigint NOT NULL,
  revision bigint NOT NULL,
  time_ms bigint NOT NULL,
  owner bigint NOT NULL,
  kind smallint NOT NULL,
  key bytea NOT NULL,
  value bytea NOT NULL,
  detail bytea NOT NULL,
  author bytea NOT NULL,
  PRIMARY KEY (registry, kind, key)
) WITH (fillfactor = 50);

-- Compression would take longer than the rest of a commit, with the counter row held.
ALTER TABLE muster_log ALTER heads SET STORAGE EXTERNAL, ALTER bodies SET STORAGE EXTERNAL;
ALTER TABLE muster_spool ALTER heads SET STORAGE EXTERNAL, ALTER bodies SET STORAGE EXTERNAL;
ALTER TABLE muster_record ALTER value SET STORAGE EXTERNAL;
