-- Muster's tables. Ids are positive, and 0 stands for none. Keys are blobs, which sort by bytes.

-- `version` is the schema's. Agents written for `compatible_from` or later can use it.
CREATE TABLE muster_schema (
  version INTEGER PRIMARY KEY,
  compatible_from INTEGER NOT NULL
);

-- One row for each namespace. muster_record is as of `checkpoint`, and the log starts at `oldest`.
CREATE TABLE muster_counter (
  registry INTEGER PRIMARY KEY,
  namespace BLOB NOT NULL UNIQUE,
  head INTEGER NOT NULL DEFAULT 0,
  checkpoint INTEGER NOT NULL DEFAULT 0,
  oldest INTEGER NOT NULL DEFAULT 0,
  turn_agent INTEGER NOT NULL DEFAULT 0,
  turn_from_ms INTEGER NOT NULL DEFAULT 0,
  turn_until_ms INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE muster_agent (
  registry INTEGER NOT NULL,
  agent INTEGER NOT NULL,
  epoch INTEGER NOT NULL,
  beat INTEGER NOT NULL,
  applied INTEGER NOT NULL DEFAULT 0,
  host BLOB NOT NULL,
  pid INTEGER NOT NULL,
  version BLOB NOT NULL,
  started_ms INTEGER NOT NULL,
  beat_ms INTEGER NOT NULL,
  PRIMARY KEY (registry, agent)
) WITHOUT ROWID;

-- Values come last, so that a query which skips them need not read their pages.
CREATE TABLE muster_log (
  registry INTEGER NOT NULL,
  revision INTEGER NOT NULL,
  batch INTEGER NOT NULL,
  time_ms INTEGER NOT NULL,
  action INTEGER NOT NULL,  -- 0 add, 1 update, 2 delete
  ends INTEGER NOT NULL,    -- whether the event ends its transaction
  owner INTEGER NOT NULL,
  kind INTEGER NOT NULL,
  key BLOB NOT NULL,
  author BLOB NOT NULL,
  detail BLOB NOT NULL,
  value BLOB NOT NULL,
  PRIMARY KEY (registry, revision)
);

-- The changes of a batch that is still being uploaded.
CREATE TABLE muster_spool (
  registry INTEGER NOT NULL,
  place INTEGER NOT NULL,
  batch INTEGER NOT NULL,
  agent INTEGER NOT NULL,
  action INTEGER NOT NULL,
  ends INTEGER NOT NULL,
  owner INTEGER NOT NULL,
  kind INTEGER NOT NULL,
  key BLOB NOT NULL,
  author BLOB NOT NULL,
  detail BLOB NOT NULL,
  value BLOB NOT NULL,
  PRIMARY KEY (registry, agent, place)
);

CREATE TABLE muster_record (
  registry INTEGER NOT NULL,
  revision INTEGER NOT NULL,
  time_ms INTEGER NOT NULL,
  owner INTEGER NOT NULL,
  kind INTEGER NOT NULL,
  key BLOB NOT NULL,
  author BLOB NOT NULL,
  detail BLOB NOT NULL,
  value BLOB NOT NULL,
  PRIMARY KEY (registry, kind, key)
);
