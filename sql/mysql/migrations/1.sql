-- Muster's tables. Ids are positive, and 0 stands for none. All text from clients is binary, so that no character set
-- or collation has a say in it. DDL does not roll back here, so every statement is safe to run again.

-- `version` is the schema's. Agents written for `compatible_from` or later can use it.
CREATE TABLE IF NOT EXISTS muster_schema (
  version INT PRIMARY KEY,
  compatible_from INT NOT NULL
) ENGINE = InnoDB;

-- One row for each namespace. Whoever holds it may append.
CREATE TABLE IF NOT EXISTS muster_counter (
  registry BIGINT PRIMARY KEY,
  namespace VARBINARY(255) NOT NULL UNIQUE,
  head BIGINT NOT NULL DEFAULT 0,
  head_batch BIGINT NOT NULL DEFAULT 0,
  turn_agent BIGINT NOT NULL DEFAULT 0,
  turn_from_ms BIGINT NOT NULL DEFAULT 0,
  turn_until_ms BIGINT NOT NULL DEFAULT 0
) ENGINE = InnoDB;

-- muster_record is as of `revision`, and the log starts at `oldest`. Whoever holds the row may move them on.
CREATE TABLE IF NOT EXISTS muster_checkpoint (
  registry BIGINT PRIMARY KEY,
  revision BIGINT NOT NULL DEFAULT 0,
  oldest BIGINT NOT NULL DEFAULT 0
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS muster_agent (
  registry BIGINT NOT NULL,
  agent BIGINT NOT NULL,
  epoch BIGINT NOT NULL,
  beat BIGINT NOT NULL,
  applied BIGINT NOT NULL DEFAULT 0,
  host VARBINARY(1024) NOT NULL,
  pid BIGINT NOT NULL,
  version VARBINARY(255) NOT NULL,
  started_ms BIGINT NOT NULL,
  beat_ms BIGINT NOT NULL,
  flushes BIGINT NOT NULL DEFAULT 0,  -- see muster_flush
  PRIMARY KEY (registry, agent)
) ENGINE = InnoDB;

-- A row is a chunk of events from one commit, which takes a fraction of the work of a row for each event. The view
-- muster_event takes it apart. The first chunk may begin before the checkpoint's `oldest`.
CREATE TABLE IF NOT EXISTS muster_log (
  registry BIGINT NOT NULL,
  last_revision BIGINT NOT NULL,
  events INT NOT NULL,
  batch BIGINT NOT NULL,
  time_ms BIGINT NOT NULL,
  marks BIGINT NOT NULL,        -- bit 16 * action + kind % 16 for each event, so that most chunks need not be searched
  bytes INT NOT NULL,           -- of the next two, so that a page can be measured without reading them
  entries MEDIUMBLOB NOT NULL,  -- 68 digits for each event, and then the keys, details and authors
  vals MEDIUMBLOB NOT NULL,
  PRIMARY KEY (registry, last_revision)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- The places in a chunk, from 0 to 8,191, and how far into `entries` each one's digits are.
CREATE TABLE IF NOT EXISTS muster_place (
  place INT PRIMARY KEY,
  entry INT NOT NULL
) ENGINE = InnoDB;

-- Chunks of a batch that is still being uploaded. `place` is how many of its changes come before the chunk.
CREATE TABLE IF NOT EXISTS muster_spool (
  registry BIGINT NOT NULL,
  agent BIGINT NOT NULL,
  batch BIGINT NOT NULL,
  place BIGINT NOT NULL,
  events INT NOT NULL,
  marks BIGINT NOT NULL,
  bytes INT NOT NULL,
  entries MEDIUMBLOB NOT NULL,
  vals MEDIUMBLOB NOT NULL,
  PRIMARY KEY (registry, agent, batch, place)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- `bytes` is the size of the key, value and detail.
CREATE TABLE IF NOT EXISTS muster_record (
  registry BIGINT NOT NULL,
  revision BIGINT NOT NULL,
  time_ms BIGINT NOT NULL,
  owner BIGINT NOT NULL,
  bytes INT NOT NULL,
  kind TINYINT UNSIGNED NOT NULL,
  record_key VARBINARY(1100) NOT NULL,
  author BLOB NOT NULL,
  detail MEDIUMBLOB NOT NULL,
  value MEDIUMBLOB NOT NULL,
  PRIMARY KEY (registry, kind, record_key)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
