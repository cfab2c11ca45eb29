-- Housekeeping. A share ends after about p_stride events or 32 MiB.
DELIMITER //

-- Applies to muster_record the last event of each key in a stretch of the log, and counts the rows written.
DROP PROCEDURE IF EXISTS muster_fold//
CREATE PROCEDURE muster_fold(p_registry BIGINT, p_after BIGINT, p_goal BIGINT, OUT p_records BIGINT)
SQL SECURITY INVOKER
BEGIN
  -- The event_mask of deletes start at bit 32.
  DELETE muster_record FROM muster_event e STRAIGHT_JOIN muster_record
    ON muster_record.registry = p_registry AND muster_record.kind = e.kind AND muster_record.record_key = e.record_key
  WHERE e.registry = p_registry AND chunk > p_after AND chunk <= p_goal AND event_mask >> 32 AND action = 2;
  SET p_records = ROW_COUNT();
  -- Grouping by a hash keeps the temporary table's rows, which have a fixed size, small enough for memory. In order,
  -- each chunk is read once, and without the LIMIT the order would be dropped.
  INSERT INTO muster_record
  SELECT p_registry, e.revision, e.time_ms, e.owner, LENGTH(e.record_key) + LENGTH(e.detail) + LENGTH(e.value), e.kind,
         e.record_key, e.author, e.detail, e.value
  FROM (SELECT MAX(chunk) AS chunk, MAX(revision) AS latest FROM muster_event
        WHERE registry = p_registry AND chunk > p_after AND chunk <= p_goal
        GROUP BY kind, LENGTH(record_key),
                 CAST(IF(LENGTH(record_key) <= 64, record_key, SHA2(record_key, 256)) AS BINARY(64))
        ORDER BY latest LIMIT 1000000000) winners
  STRAIGHT_JOIN muster_event e
    ON e.registry = p_registry AND e.chunk = winners.chunk AND e.place = latest - winners.chunk + e.events - 1
  WHERE e.action <> 2
  ON DUPLICATE KEY UPDATE revision = VALUES(revision), time_ms = VALUES(time_ms), owner = VALUES(owner),
    bytes = VALUES(bytes), author = VALUES(author), detail = VALUES(detail), value = VALUES(value);
  -- An update counts as two.
  SET p_records = p_records + ROW_COUNT() DIV 2;
END//

-- Gives whether there is more to do, and how many events were folded into how many records. It gives way to anything
-- that holds a row that it needs.
DROP PROCEDURE IF EXISTS muster_tidy//
CREATE PROCEDURE muster_tidy(p_registry BIGINT, p_cutoff_ms BIGINT, p_stride BIGINT) SQL SECURITY INVOKER
BEGIN
  DECLARE v_head, v_checkpoint, v_oldest, v_folded, v_reach, v_young, v_first_ms BIGINT;
  DECLARE v_records BIGINT DEFAULT 0;
  DECLARE v_more BOOL DEFAULT FALSE;
  DECLARE EXIT HANDLER FOR 1205, 1213 BEGIN ROLLBACK; SELECT FALSE, 0, 0; END;
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
  CALL muster_require_writable();
  START TRANSACTION;
  SELECT revision, oldest INTO v_checkpoint, v_oldest FROM muster_checkpoint WHERE registry = p_registry
  FOR UPDATE SKIP LOCKED;
  IF v_checkpoint IS NOT NULL THEN
    SELECT head, head INTO v_head, v_folded FROM muster_counter WHERE registry = p_registry;
    IF v_head > v_checkpoint THEN
      CALL muster_measure(p_registry, v_checkpoint, v_folded, p_stride, 33554432);
      CALL muster_fold(p_registry, v_checkpoint, v_folded, v_records);
    END IF;
    SET v_more = v_folded < v_head;

    SELECT time_ms INTO v_first_ms FROM muster_log FORCE INDEX (PRIMARY)
    WHERE registry = p_registry AND last_revision > v_oldest ORDER BY last_revision LIMIT 1;
    IF v_first_ms < p_cutoff_ms THEN
      SET v_reach = v_folded;
      CALL muster_measure(p_registry, v_oldest, v_reach, p_stride, 33554432);
      SELECT last_revision INTO v_young FROM muster_log FORCE INDEX (PRIMARY)
      WHERE registry = p_registry AND last_revision > v_oldest AND last_revision <= v_reach AND time_ms >= p_cutoff_ms
      ORDER BY last_revision LIMIT 1;
      IF v_young IS NULL THEN
        SET v_more = v_more OR v_reach < v_folded;
      ELSE
        SELECT MAX(last_revision) INTO v_reach FROM muster_log WHERE registry = p_registry AND last_revision < v_young;
      END IF;
      DELETE FROM muster_log WHERE registry = p_registry AND last_revision >= v_oldest AND last_revision < v_reach;
      SET v_oldest = v_reach;
    END IF;
    UPDATE muster_checkpoint SET revision = v_folded, oldest = v_oldest WHERE registry = p_registry;
  END IF;
  COMMIT;
  SELECT v_more, LEAST(v_folded - v_checkpoint, p_stride), v_records;
END//

DROP PROCEDURE IF EXISTS muster_forget//
CREATE PROCEDURE muster_forget(p_registry BIGINT, p_agent BIGINT, p_beat BIGINT) SQL SECURITY INVOKER
BEGIN
  DECLARE EXIT HANDLER FOR 1205, 1213 ROLLBACK;
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
  START TRANSACTION;
  DELETE FROM muster_agent WHERE registry = p_registry AND agent = p_agent AND heartbeat_count = p_beat;
  IF ROW_COUNT() > 0 THEN
    DELETE FROM muster_spool WHERE registry = p_registry AND agent = p_agent;
  END IF;
  COMMIT;
END//

DELIMITER ;
