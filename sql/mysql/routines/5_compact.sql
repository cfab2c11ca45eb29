-- Moving the checkpoint and pruning the log. One step takes on about p_max_events events, and a bounded size.

-- Applies to muster_record the last event of each key in a range of the log, and counts the rows written. p_goal is
-- the end of a chunk. InnoDB reads the whole of a row that it deletes, so if the range deletes too many bytes, this
-- lowers p_goal, perhaps to the middle of a chunk.
CREATE PROCEDURE muster_apply(p_registry BIGINT, p_after BIGINT, INOUT p_goal BIGINT, OUT p_records BIGINT)
SQL SECURITY INVOKER
BEGIN
  DECLARE v_last_chunk BIGINT DEFAULT p_goal;
  SELECT COALESCE(MIN(revision), p_goal) INTO p_goal FROM (
    SELECT e.revision, SUM(r.bytes) OVER (ORDER BY e.revision) AS total FROM muster_event e
    STRAIGHT_JOIN muster_record r ON r.registry = p_registry AND r.kind = e.kind AND r.record_key = e.record_key
    WHERE e.registry = p_registry AND chunk > p_after AND chunk <= v_last_chunk AND event_mask & @delete_mask@
      AND action = @delete@ AND e.revision > p_after AND r.bytes > 4096) large_deletes
  WHERE total > @compaction_bytes@;
  DELETE muster_record FROM muster_event e STRAIGHT_JOIN muster_record
    ON muster_record.registry = p_registry AND muster_record.kind = e.kind AND muster_record.record_key = e.record_key
  WHERE e.registry = p_registry AND chunk > p_after AND chunk <= v_last_chunk AND event_mask & @delete_mask@
    AND action = @delete@ AND e.revision BETWEEN p_after + 1 AND p_goal;
  SET p_records = ROW_COUNT();
  -- A key that was deleted in the range has just lost its row, so only its events after that count. Sorting makes the
  -- server read each chunk once, and without the LIMIT it would not sort.
  INSERT INTO muster_record
  SELECT p_registry, e.revision, e.time_ms, e.owner, LENGTH(e.record_key) + LENGTH(e.detail) + LENGTH(e.value), e.kind,
         e.record_key, e.author, e.detail, e.value, earliest, origin.time_ms, versions
  FROM (SELECT MIN(chunk) AS earliest_chunk, MIN(revision) AS earliest, MAX(chunk) AS chunk, MAX(revision) AS latest,
               COUNT(*) AS versions
        FROM muster_event written LEFT JOIN (
          SELECT record_id, MAX(revision) AS deleted FROM muster_event
          WHERE registry = p_registry AND chunk > p_after AND chunk <= v_last_chunk AND event_mask & @delete_mask@
            AND action = @delete@ AND revision BETWEEN p_after + 1 AND p_goal
          GROUP BY record_id) deletes ON deletes.record_id = written.record_id
        WHERE registry = p_registry AND chunk > p_after AND chunk <= v_last_chunk AND event_mask & ~@delete_mask@
          AND revision > COALESCE(deleted, p_after) AND revision <= p_goal
        GROUP BY written.record_id ORDER BY latest LIMIT 1000000000) winners
  STRAIGHT_JOIN muster_log origin ON origin.registry = p_registry AND origin.last_revision = earliest_chunk
  STRAIGHT_JOIN muster_event e
    ON e.registry = p_registry AND e.chunk = winners.chunk AND e.place = latest - winners.chunk + e.events - 1
  ON DUPLICATE KEY UPDATE
    created = COALESCE(muster_record.created, muster_record.revision),
    created_ms = COALESCE(muster_record.created_ms, muster_record.time_ms),
    version = muster_record.version + VALUES(version), revision = VALUES(revision), time_ms = VALUES(time_ms),
    owner = VALUES(owner), bytes = VALUES(bytes), author = VALUES(author), detail = VALUES(detail),
    value = VALUES(value);
  -- An update counts as two.
  SET p_records = p_records + ROW_COUNT() DIV 2;
END//

-- Moves the checkpoint, and gives whether there is more to do, and how many events it applied to how many records.
CREATE PROCEDURE muster_fold(p_registry BIGINT, p_max_events BIGINT) SQL SECURITY INVOKER
BEGIN
  DECLARE v_head, v_checkpoint, v_goal BIGINT;
  DECLARE v_records BIGINT DEFAULT 0;
  DECLARE EXIT HANDLER FOR @lock_errors@ BEGIN ROLLBACK; SELECT FALSE, 0, 0; END;
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
  START TRANSACTION;
  SELECT revision INTO v_checkpoint FROM muster_checkpoint WHERE registry = p_registry FOR UPDATE SKIP LOCKED;
  SELECT MAX(last_revision), MAX(last_revision) INTO v_head, v_goal FROM muster_log WHERE registry = p_registry;
  IF v_head > v_checkpoint THEN
    CALL muster_require_places();
    CALL muster_measure(p_registry, v_checkpoint, v_goal, p_max_events, @compaction_bytes@);
    CALL muster_apply(p_registry, v_checkpoint, v_goal, v_records);
    UPDATE muster_checkpoint SET revision = v_goal WHERE registry = p_registry;
  END IF;
  COMMIT;
  SELECT v_goal < v_head, LEAST(v_goal - v_checkpoint, p_max_events), v_records;
END//

-- Lowers p_reach to the end of the last chunk that may be pruned: the last before p_cutoff_ms, or else the one that
-- rids the log of about p_excess_bytes.
CREATE PROCEDURE muster_prunable(p_registry BIGINT, p_oldest BIGINT, INOUT p_reach BIGINT, p_cutoff_ms BIGINT,
                                 p_excess_bytes BIGINT) SQL SECURITY INVOKER
BEGIN
  DECLARE v_young BIGINT;
  DECLARE v_unwanted BIGINT DEFAULT p_oldest;
  SELECT last_revision INTO v_young FROM muster_log FORCE INDEX (PRIMARY)
  WHERE registry = p_registry AND last_revision > p_oldest AND last_revision <= p_reach AND time_ms >= p_cutoff_ms
  ORDER BY last_revision LIMIT 1;
  IF v_young IS NOT NULL THEN
    IF p_excess_bytes > 0 THEN
      SET v_unwanted = p_reach;
      CALL muster_measure(p_registry, p_oldest, v_unwanted, p_reach - p_oldest, p_excess_bytes);
    END IF;
    SELECT GREATEST(MAX(last_revision), v_unwanted) INTO p_reach FROM muster_log
    WHERE registry = p_registry AND last_revision < v_young;
  END IF;
END//

-- Counts the log's new chunks, and prunes old ones. It gives whether there is more to do, the totals of pruned and
-- of purged bytes, and the revisions between which the last two pruned chunks lay. By watching those, the caller has
-- seen that p_purged_bytes are purged.
CREATE PROCEDURE muster_prune(p_registry BIGINT, p_cutoff_ms BIGINT, p_keep_bytes BIGINT, p_max_events BIGINT,
                              p_purged_bytes BIGINT) SQL SECURITY INVOKER
BEGIN
  DECLARE v_checkpoint, v_oldest, v_counted, v_counted_bytes, v_pruned_bytes, v_purged_bytes BIGINT;
  DECLARE v_first_ms, v_step, v_reach, v_last_two BIGINT;
  DECLARE v_more BOOL DEFAULT FALSE;
  DECLARE EXIT HANDLER FOR @lock_errors@ BEGIN ROLLBACK; SELECT FALSE, 0, 0, 0, 0; END;
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
  START TRANSACTION;
  SELECT revision, oldest, counted, counted_bytes, pruned_bytes,
         GREATEST(purged_bytes, LEAST(p_purged_bytes, pruned_bytes))
  INTO v_checkpoint, v_oldest, v_counted, v_counted_bytes, v_pruned_bytes, v_purged_bytes
  FROM muster_checkpoint WHERE registry = p_registry FOR UPDATE SKIP LOCKED;
  IF v_checkpoint IS NOT NULL THEN
    SELECT COALESCE(MAX(last_revision), v_counted), v_counted_bytes + COALESCE(SUM(bytes), 0), COUNT(*) = 50000
    INTO v_counted, v_counted_bytes, v_more
    FROM (SELECT last_revision, bytes FROM muster_log FORCE INDEX (PRIMARY)
          WHERE registry = p_registry AND last_revision > v_counted ORDER BY last_revision LIMIT 50000) uncounted;

    SELECT time_ms INTO v_first_ms FROM muster_log FORCE INDEX (PRIMARY)
    WHERE registry = p_registry AND last_revision > v_oldest ORDER BY last_revision LIMIT 1;
    SELECT MAX(last_revision) INTO v_step FROM muster_log
    WHERE registry = p_registry AND last_revision <= LEAST(v_checkpoint, v_counted);
    IF v_step > v_oldest AND (v_first_ms < p_cutoff_ms OR v_counted_bytes - v_pruned_bytes > p_keep_bytes) THEN
      CALL muster_measure(p_registry, v_oldest, v_step, p_max_events, @compaction_bytes@);
      SET v_reach = v_step;
      CALL muster_prunable(p_registry, v_oldest, v_reach, p_cutoff_ms, v_counted_bytes - v_pruned_bytes - p_keep_bytes);
      SET v_oldest = GREATEST(v_oldest, 1);
      SELECT v_pruned_bytes + COALESCE(SUM(bytes), 0) INTO v_pruned_bytes FROM muster_log FORCE INDEX (PRIMARY)
      WHERE registry = p_registry AND last_revision >= v_oldest AND last_revision < v_reach;
      SELECT last_revision INTO v_last_two FROM muster_log FORCE INDEX (PRIMARY)
      WHERE registry = p_registry AND last_revision >= v_oldest AND last_revision < v_reach
      ORDER BY last_revision DESC LIMIT 1 OFFSET 1;
      DELETE muster_body FROM muster_log FORCE INDEX (PRIMARY) STRAIGHT_JOIN muster_body FORCE INDEX (PRIMARY)
        ON muster_body.body = muster_log.body
      WHERE registry = p_registry AND last_revision >= v_oldest AND last_revision < v_reach;
      DELETE FROM muster_log WHERE registry = p_registry AND last_revision >= v_oldest AND last_revision < v_reach;
      SET v_oldest = v_reach,
          v_more = v_more OR v_reach < v_checkpoint
                             AND (v_reach = v_step OR v_counted_bytes - v_pruned_bytes > p_keep_bytes);
    END IF;
    UPDATE muster_checkpoint SET oldest = v_oldest, counted = v_counted, counted_bytes = v_counted_bytes,
                                 pruned_bytes = v_pruned_bytes, purged_bytes = v_purged_bytes
    WHERE registry = p_registry;
  END IF;
  COMMIT;
  SELECT v_more, v_pruned_bytes, v_purged_bytes, COALESCE(v_last_two, 1), v_oldest - 1;
END//

-- Each half gives way to anything that holds a row that it needs. They are apart so that the agent can still prune
-- when the disk is too full for folding.
CREATE PROCEDURE muster_compact(p_registry BIGINT, p_cutoff_ms BIGINT, p_keep_bytes BIGINT, p_max_events BIGINT,
                                p_purged_bytes BIGINT) SQL SECURITY INVOKER
BEGIN
  CALL muster_require_inspected();
  CALL muster_fold(p_registry, p_max_events);
  CALL muster_prune(p_registry, p_cutoff_ms, p_keep_bytes, p_max_events, p_purged_bytes);
END//

CREATE PROCEDURE muster_forget(p_registry BIGINT, p_silent_agent BIGINT, p_count BIGINT) SQL SECURITY INVOKER
BEGIN
  DECLARE EXIT HANDLER FOR @lock_errors@ ROLLBACK;
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
  CALL muster_require_inspected();
  START TRANSACTION;
  DELETE FROM muster_agent WHERE registry = p_registry AND agent = p_silent_agent AND heartbeat_count = p_count;
  IF ROW_COUNT() > 0 THEN
    CALL muster_drop_spool(p_registry, p_silent_agent, 0);
  END IF;
  COMMIT;
END//
