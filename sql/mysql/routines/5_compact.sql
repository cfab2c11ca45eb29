-- Moving the checkpoint and pruning the log. One step takes on about p_max_events events, and a bounded size.

-- Applies to muster_record the last event of each key in a range of the log, and counts the rows written.
CREATE PROCEDURE muster_apply(p_registry BIGINT, p_after BIGINT, p_goal BIGINT, OUT p_records BIGINT)
SQL SECURITY INVOKER
BEGIN
  DELETE muster_record FROM muster_event e STRAIGHT_JOIN muster_record
    ON muster_record.registry = p_registry AND muster_record.kind = e.kind AND muster_record.record_key = e.record_key
  WHERE e.registry = p_registry AND chunk > p_after AND chunk <= p_goal AND event_mask & @delete_mask@
    AND action = @delete@;
  SET p_records = ROW_COUNT();
  -- Grouping by a hash keeps the temporary table's rows, which have a fixed size, small enough for memory. Sorting
  -- makes the server read each chunk once, and without the LIMIT it would not sort.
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
  WHERE e.action <> @delete@
  ON DUPLICATE KEY UPDATE revision = VALUES(revision), time_ms = VALUES(time_ms), owner = VALUES(owner),
    bytes = VALUES(bytes), author = VALUES(author), detail = VALUES(detail), value = VALUES(value);
  -- An update counts as two.
  SET p_records = p_records + ROW_COUNT() DIV 2;
END//

-- Gives whether there is more to do, and how many events were applied to how many records. It gives way to anything
-- that holds a row that it needs.
CREATE PROCEDURE muster_compact(p_registry BIGINT, p_cutoff_ms BIGINT, p_max_events BIGINT) SQL SECURITY INVOKER
BEGIN
  DECLARE v_head, v_checkpoint, v_oldest, v_goal, v_reach, v_young, v_first_ms BIGINT;
  DECLARE v_records BIGINT DEFAULT 0;
  DECLARE v_more BOOL DEFAULT FALSE;
  DECLARE EXIT HANDLER FOR @lock_errors@ BEGIN ROLLBACK; SELECT FALSE, 0, 0; END;
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
  CALL muster_require_inspected();
  START TRANSACTION;
  SELECT revision, oldest INTO v_checkpoint, v_oldest FROM muster_checkpoint WHERE registry = p_registry
  FOR UPDATE SKIP LOCKED;
  IF v_checkpoint IS NOT NULL THEN
    SELECT head, head INTO v_head, v_goal FROM muster_counter WHERE registry = p_registry;
    IF v_head > v_checkpoint THEN
      CALL muster_measure(p_registry, v_checkpoint, v_goal, p_max_events, @compaction_bytes@);
      CALL muster_apply(p_registry, v_checkpoint, v_goal, v_records);
    END IF;
    SET v_more = v_goal < v_head;

    SELECT time_ms INTO v_first_ms FROM muster_log FORCE INDEX (PRIMARY)
    WHERE registry = p_registry AND last_revision > v_oldest ORDER BY last_revision LIMIT 1;
    IF v_first_ms < p_cutoff_ms THEN
      SET v_reach = v_goal;
      CALL muster_measure(p_registry, v_oldest, v_reach, p_max_events, @compaction_bytes@);
      SELECT last_revision INTO v_young FROM muster_log FORCE INDEX (PRIMARY)
      WHERE registry = p_registry AND last_revision > v_oldest AND last_revision <= v_reach AND time_ms >= p_cutoff_ms
      ORDER BY last_revision LIMIT 1;
      IF v_young IS NULL THEN
        SET v_more = v_more OR v_reach < v_goal;
      ELSE
        SELECT MAX(last_revision) INTO v_reach FROM muster_log WHERE registry = p_registry AND last_revision < v_young;
      END IF;
      DELETE FROM muster_log WHERE registry = p_registry AND last_revision >= v_oldest AND last_revision < v_reach;
      SET v_oldest = v_reach;
    END IF;
    UPDATE muster_checkpoint SET revision = v_goal, oldest = v_oldest WHERE registry = p_registry;
  END IF;
  COMMIT;
  SELECT v_more, LEAST(v_goal - v_checkpoint, p_max_events), v_records;
END//

CREATE PROCEDURE muster_forget(p_registry BIGINT, p_silent_agent BIGINT, p_count BIGINT) SQL SECURITY INVOKER
BEGIN
  DECLARE EXIT HANDLER FOR @lock_errors@ ROLLBACK;
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
  CALL muster_require_inspected();
  START TRANSACTION;
  DELETE FROM muster_agent WHERE registry = p_registry AND agent = p_silent_agent AND heartbeat_count = p_count;
  IF ROW_COUNT() > 0 THEN
    DELETE FROM muster_spool WHERE registry = p_registry AND agent = p_silent_agent;
  END IF;
  COMMIT;
END//
