-- DDL does not roll back here, so each step is safe to run again after an interruption. No step rewrites the rows of
-- the log or the checkpoint, so the time does not grow with them.
DELIMITER //
DROP PROCEDURE IF EXISTS muster_alter_unless_column//
CREATE PROCEDURE muster_alter_unless_column(p_table TEXT, p_column TEXT, p_changes TEXT) SQL SECURITY INVOKER
IF NOT EXISTS (SELECT 1 FROM information_schema.columns WHERE table_schema = DATABASE()
               AND table_name = CAST(p_table AS BINARY) AND column_name = CAST(p_column AS BINARY)) THEN
  SET @muster_query = CONCAT('ALTER TABLE ', p_table, ' ', p_changes);
  PREPARE muster_query FROM @muster_query;
  EXECUTE muster_query;
END IF//
DELIMITER ;

-- The head is now the log's last row. `server` last wrote the namespace, and `synchronous` says whether its commits
-- wait for a replica.
CALL muster_alter_unless_column('muster_counter', 'failovers', 'DROP COLUMN head, DROP COLUMN head_batch,
  RENAME COLUMN turn_agent TO reserved_for,
  RENAME COLUMN turn_from_ms TO reserved_from_ms,
  RENAME COLUMN turn_until_ms TO reserved_until_ms,
  ADD COLUMN writes BIGINT NOT NULL DEFAULT 0,
  ADD COLUMN server VARBINARY(255),
  ADD COLUMN synchronous BOOL NOT NULL DEFAULT FALSE,
  ADD COLUMN failovers BIGINT NOT NULL DEFAULT 0');

CALL muster_alter_unless_column('muster_agent', 'silent_ms', 'RENAME COLUMN beat TO heartbeat_count,
  RENAME COLUMN beat_ms TO heartbeat_ms,
  RENAME COLUMN flushes TO writes,
  ADD COLUMN capacity_bytes BIGINT NOT NULL DEFAULT 0,
  ADD COLUMN silent_ms BIGINT NOT NULL DEFAULT 0,
  ADD COLUMN silent_as_of BIGINT NOT NULL DEFAULT 0,
  ADD INDEX by_capacity (registry, capacity_bytes),
  ADD INDEX by_silence (registry, silent_ms)');

-- These are running totals of the log's `bytes`: of the chunks up to the revision `counted`, of those that have been
-- pruned, and of those that InnoDB has then purged.
CALL muster_alter_unless_column('muster_checkpoint', 'counted', 'ADD COLUMN counted BIGINT NOT NULL DEFAULT 0,
  ADD COLUMN counted_bytes BIGINT NOT NULL DEFAULT 0,
  ADD COLUMN pruned_bytes BIGINT NOT NULL DEFAULT 0,
  ADD COLUMN purged_bytes BIGINT NOT NULL DEFAULT 0');

-- `key_range` lets a poll pass over a chunk without reading it: see agent/store/mysql/key_range.h. A chunk that was
-- spooled has its entries and values in muster_body.
CALL muster_alter_unless_column('muster_log', 'event_mask', 'RENAME COLUMN marks TO event_mask');
CALL muster_alter_unless_column('muster_log', 'body', 'ADD COLUMN key_range VARBINARY(255), ADD COLUMN body BIGINT');

-- The first two are NULL in a record from schema 1, which counts as created by its latest write.
CALL muster_alter_unless_column('muster_record', 'version', 'ADD COLUMN created BIGINT, ADD COLUMN created_ms BIGINT,
  ADD COLUMN version BIGINT NOT NULL DEFAULT 1');

-- A body belongs to one row of muster_spool, and after the commit to one of muster_log. So a commit copies none.
CREATE TABLE IF NOT EXISTS muster_body (
  body BIGINT AUTO_INCREMENT PRIMARY KEY,
  entries MEDIUMBLOB NOT NULL,
  vals MEDIUMBLOB NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

CALL muster_alter_unless_column('muster_spool', 'body', 'RENAME COLUMN marks TO event_mask,
  DROP COLUMN entries, DROP COLUMN vals, ADD COLUMN key_range VARBINARY(255), ADD COLUMN body BIGINT');
DELETE FROM muster_spool WHERE body IS NULL;

DROP PROCEDURE muster_alter_unless_column;
DROP PROCEDURE IF EXISTS muster_require_writable;
DROP PROCEDURE IF EXISTS muster_tidy;

-- Agents of schema 1 are fenced, so that they connect again, find this schema too new, and stop.
UPDATE muster_agent SET epoch = epoch + 1;
