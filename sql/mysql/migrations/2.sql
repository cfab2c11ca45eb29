-- DDL does not roll back here, so each step is safe to run again after an interruption.
DELIMITER //
DROP PROCEDURE IF EXISTS muster_alter_if_column//
CREATE PROCEDURE muster_alter_if_column(p_table TEXT, p_column TEXT, p_changes TEXT) SQL SECURITY INVOKER
IF EXISTS (SELECT 1 FROM information_schema.columns WHERE table_schema = DATABASE()
           AND table_name = CAST(p_table AS BINARY) AND column_name = CAST(p_column AS BINARY)) THEN
  SET @muster_query = CONCAT('ALTER TABLE ', p_table, ' ', p_changes);
  PREPARE muster_query FROM @muster_query;
  EXECUTE muster_query;
END IF//
DELIMITER ;

CALL muster_alter_if_column('muster_counter', 'turn_agent', 'RENAME COLUMN turn_agent TO reserved_for,
  RENAME COLUMN turn_from_ms TO reserved_from_ms,
  RENAME COLUMN turn_until_ms TO reserved_until_ms,
  ADD COLUMN writes BIGINT NOT NULL DEFAULT 0');
CALL muster_alter_if_column('muster_agent', 'beat', 'RENAME COLUMN beat TO heartbeat_count,
  RENAME COLUMN beat_ms TO heartbeat_ms,
  RENAME COLUMN flushes TO writes');
CALL muster_alter_if_column('muster_log', 'marks', 'RENAME COLUMN marks TO event_mask');
CALL muster_alter_if_column('muster_spool', 'marks', 'RENAME COLUMN marks TO event_mask');
DROP PROCEDURE muster_alter_if_column;
DROP PROCEDURE IF EXISTS muster_fold;
DROP PROCEDURE IF EXISTS muster_require_writable;
DROP PROCEDURE IF EXISTS muster_tidy;

-- Agents of schema 1 are fenced, so that they connect again, find this schema too new, and stop.
UPDATE muster_agent SET epoch = epoch + 1;
