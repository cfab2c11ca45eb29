-- Reading the log and the checkpoint.

-- Gives a page of the log from one snapshot, as two result sets. The first has the head, the oldest revision, the batch
-- at p_after, the time, and the goal, which is p_goal or else the head. The second has the first chunks with events
-- after p_after and up to the goal. A caller that gives p_goal has just committed, so it knows that to be durable.
CREATE PROCEDURE muster_page(p_registry BIGINT, p_agent BIGINT, p_after BIGINT, p_goal BIGINT, p_max_events BIGINT,
                             p_max_bytes BIGINT) SQL SECURITY INVOKER
BEGIN
  DECLARE v_head, v_head_batch, v_oldest, v_start_batch, v_bytes, v_goal BIGINT;
  SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
  START TRANSACTION READ ONLY;
  SELECT last_revision, batch, COALESCE(p_goal, last_revision), oldest INTO v_head, v_head_batch, v_goal, v_oldest
  FROM muster_checkpoint c JOIN muster_log l FORCE INDEX (PRIMARY) ON l.registry = p_registry
  WHERE c.registry = p_registry ORDER BY last_revision DESC LIMIT 1;
  SELECT SUM(bytes), MAX(IF(p_after > last_revision - events AND p_after >= v_oldest, batch, 0))
  INTO v_bytes, v_start_batch FROM muster_log FORCE INDEX (PRIMARY)
  WHERE registry = p_registry AND last_revision BETWEEN p_after AND CAST(p_after AS UNSIGNED) + @page_rows@;
  SELECT v_head, v_oldest, v_start_batch, FLOOR(UNIX_TIMESTAMP(NOW(3)) * 1000), v_goal;
  IF v_goal - p_after > p_max_events OR (v_goal > p_after AND v_bytes > p_max_bytes) THEN
    CALL muster_measure(p_registry, p_after, v_goal, p_max_events, p_max_bytes);
  END IF;
  SELECT last_revision, events, batch, time_ms, COALESCE(b.entries, l.entries), COALESCE(b.vals, l.vals)
  FROM muster_log l FORCE INDEX (PRIMARY) LEFT JOIN muster_body b FORCE INDEX (PRIMARY) ON b.body = l.body
  WHERE registry = p_registry AND last_revision > p_after AND last_revision <= v_goal ORDER BY last_revision;
  COMMIT;
  IF p_goal IS NULL AND v_head > p_after THEN
    CALL muster_await_durable(p_registry, p_agent, v_head, v_head_batch);
  END IF;
END//

-- Gives what muster_page gives, but only its first result set if nothing is new.
CREATE PROCEDURE muster_read(p_registry BIGINT, p_agent BIGINT, p_after BIGINT, p_max_events BIGINT, p_max_bytes BIGINT,
                             p_nonce BIGINT) SQL SECURITY INVOKER
BEGIN
  DECLARE v_head, v_oldest, v_start_batch BIGINT;
  CALL muster_require_inspected();
  SELECT last_revision, oldest, batch INTO v_head, v_oldest, v_start_batch
  FROM muster_checkpoint c JOIN muster_log l FORCE INDEX (PRIMARY) ON l.registry = p_registry
  WHERE c.registry = p_registry ORDER BY last_revision DESC LIMIT 1;
  IF v_head = p_after THEN
    SELECT v_head, v_oldest, v_start_batch, FLOOR(UNIX_TIMESTAMP(NOW(3)) * 1000), v_head;
  ELSEIF v_head IS NULL THEN
    SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'the server has lost the namespace';
  ELSE
    CALL muster_page(p_registry, p_agent, p_after, NULL, p_max_events, p_max_bytes);
  END IF;
END//

-- Gives the checkpoint's position and whether more follows, and then a page of its records.
CREATE PROCEDURE muster_scan(p_registry BIGINT, p_agent BIGINT, p_kind INT, p_key VARBINARY(@max_key_bytes@),
                             p_max_bytes BIGINT) SQL SECURITY INVOKER
BEGIN
  DECLARE v_rows BIGINT DEFAULT @page_rows@ + 1;
  DECLARE v_found, v_bytes, v_revision, v_batch BIGINT;
  DECLARE v_fits BOOL;
  CALL muster_require_inspected();
  SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
  START TRANSACTION READ ONLY;
  REPEAT
    SELECT COUNT(*), COALESCE(SUM(bytes), 0) INTO v_rows, v_bytes
    FROM (SELECT bytes FROM muster_record FORCE INDEX (PRIMARY)
          WHERE registry = p_registry AND (kind > p_kind OR (kind = p_kind AND record_key > p_key))
          ORDER BY kind, record_key LIMIT v_rows) page;
    SET v_found = COALESCE(v_found, v_rows);
    CALL muster_shrink(v_rows, v_bytes, p_max_bytes, v_fits);
  UNTIL v_fits END REPEAT;
  SELECT revision INTO v_revision FROM muster_checkpoint WHERE registry = p_registry;
  SELECT batch INTO v_batch FROM muster_log FORCE INDEX (PRIMARY)
  WHERE registry = p_registry AND last_revision >= v_revision ORDER BY last_revision LIMIT 1;
  SELECT v_revision, v_batch, v_found > v_rows;
  SELECT kind, record_key, value, detail, owner, author, revision, time_ms,
         COALESCE(created, revision), COALESCE(created_ms, time_ms), version
  FROM muster_record FORCE INDEX (PRIMARY)
  WHERE registry = p_registry AND (kind > p_kind OR (kind = p_kind AND record_key > p_key))
  ORDER BY kind, record_key LIMIT v_rows;
  COMMIT;
  CALL muster_await_durable(p_registry, p_agent, v_revision, v_batch);
END//
