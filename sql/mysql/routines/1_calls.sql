-- What an agent calls; agent/core/calls.h says what each must do. Its session is READ COMMITTED, in UTC.
--
-- A procedure that opens a transaction rolls it back on any error, so that no lock waits on the agent. Tables are read
-- with SELECT ... INTO, since a subquery in SET or IF would lock the rows.
--
-- MariaDB spells out each local variable in the text of a statement that uses it, which is slow for a large one. So a
-- chunk goes into user variables, by way of a declaration, which has no such text.
DELIMITER //

-- A privileged account can write to a read-only server, and any can read from it, so each call asks.
DROP PROCEDURE IF EXISTS muster_require_writable//
CREATE PROCEDURE muster_require_writable() SQL SECURITY INVOKER
BEGIN
  IF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '25006' SET MESSAGE_TEXT = 'the server has turned read-only';
  END IF;
END//

-- Makes a page of p_rows that holds p_bytes smaller, or sets p_fits.
DROP PROCEDURE IF EXISTS muster_shrink//
CREATE PROCEDURE muster_shrink(INOUT p_rows BIGINT, p_bytes BIGINT, p_max_bytes BIGINT, OUT p_fits BOOL)
SQL SECURITY INVOKER
BEGIN
  SET p_fits = p_rows <= 1 OR p_bytes <= p_max_bytes;
  IF NOT p_fits THEN
    SET p_rows = GREATEST(1, p_rows * p_max_bytes * 9 DIV (p_bytes * 10));
  END IF;
END//

-- Lowers p_goal until the chunks after p_after, but for the last, have under p_events and at most p_max_bytes. A goal
-- is always the end of a chunk.
DROP PROCEDURE IF EXISTS muster_measure//
CREATE PROCEDURE muster_measure(p_registry BIGINT, p_after BIGINT, INOUT p_goal BIGINT, p_events BIGINT,
                                p_max_bytes BIGINT) SQL SECURITY INVOKER
BEGIN
  DECLARE v_bytes BIGINT;
  DECLARE v_fits BOOL;
  SET p_events = LEAST(p_events, p_goal - p_after);
  REPEAT
    SELECT COALESCE(SUM(bytes), 0) INTO v_bytes FROM muster_log FORCE INDEX (PRIMARY)
    WHERE registry = p_registry AND last_revision > p_after AND last_revision < p_after + p_events;
    CALL muster_shrink(p_events, v_bytes, p_max_bytes, v_fits);
  UNTIL v_fits END REPEAT;
  IF p_after + p_events < p_goal THEN
    SELECT MIN(last_revision) INTO p_goal FROM muster_log
    WHERE registry = p_registry AND last_revision >= p_after + p_events;
  END IF;
END//

-- From one snapshot, gives the head, the oldest revision, the anchor, the time and the goal, which is p_goal or else
-- the head. Then it gives a page of the chunks with events after p_after and up to the goal. The log is known to be on
-- disk up to p_flushed.
DROP PROCEDURE IF EXISTS muster_page//
CREATE PROCEDURE muster_page(p_registry BIGINT, p_agent BIGINT, p_after BIGINT, p_goal BIGINT, p_flushed BIGINT)
SQL SECURITY INVOKER
BEGIN
  DECLARE v_head, v_oldest, v_anchor, v_bytes BIGINT;
  SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
  START TRANSACTION READ ONLY;
  SELECT MAX(head), MAX(oldest), COALESCE(p_goal, MAX(head)), SUM(bytes),
         MAX(IF(p_after > last_revision - events AND p_after >= oldest, batch, 0))
  INTO v_head, v_oldest, p_goal, v_bytes, v_anchor
  FROM muster_counter JOIN muster_checkpoint USING (registry) LEFT JOIN muster_log l FORCE INDEX (PRIMARY)
    ON l.registry = p_registry AND last_revision BETWEEN p_after AND CAST(p_after AS UNSIGNED) + 10000
  WHERE muster_counter.registry = p_registry;
  SELECT v_head, v_oldest, v_anchor, FLOOR(UNIX_TIMESTAMP(NOW(3)) * 1000), p_goal;
  IF p_goal - p_after > 10000 OR (p_goal > p_after AND v_bytes > 4194304) THEN
    CALL muster_measure(p_registry, p_after, p_goal, 10000, 4194304);
  END IF;
  SELECT last_revision - events + 1, last_revision, batch, time_ms, entries, vals FROM muster_log FORCE INDEX (PRIMARY)
  WHERE registry = p_registry AND last_revision > p_after AND last_revision <= p_goal ORDER BY last_revision;
  COMMIT;
  -- With no binary log, InnoDB shows a commit just before it is on disk, and a crash could take back what was read.
  -- Any later commit flushes it.
  IF p_goal > p_flushed AND NOT @@global.log_bin THEN
    UPDATE muster_agent SET flushes = flushes + 1 WHERE registry = p_registry AND agent = p_agent;
    IF ROW_COUNT() = 0 THEN
      SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'this agent was silent for so long that it was forgotten';
    END IF;
  END IF;
END//

-- Gives what muster_page gives, or just the first of that if nothing is new.
DROP PROCEDURE IF EXISTS muster_read//
CREATE PROCEDURE muster_read(p_registry BIGINT, p_agent BIGINT, p_after BIGINT) SQL SECURITY INVOKER
BEGIN
  DECLARE v_head, v_oldest, v_anchor BIGINT;
  SELECT head, oldest, head_batch INTO v_head, v_oldest, v_anchor
  FROM muster_counter JOIN muster_checkpoint USING (registry)
  WHERE registry = p_registry AND CONCAT(@@global.read_only) IN ('0', 'OFF');
  IF v_head = p_after THEN
    SELECT v_head, v_oldest, v_anchor, FLOOR(UNIX_TIMESTAMP(NOW(3)) * 1000);
  ELSEIF v_head IS NULL THEN
    SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'the server has turned read-only, or has lost the namespace';
  ELSE
    CALL muster_page(p_registry, p_agent, p_after, NULL, p_after);
  END IF;
END//

-- Gives the checkpoint's position and whether more follows, and then a page of its records.
DROP PROCEDURE IF EXISTS muster_scan//
CREATE PROCEDURE muster_scan(p_registry BIGINT, p_kind INT, p_key VARBINARY(1100)) SQL SECURITY INVOKER
BEGIN
  DECLARE v_rows BIGINT DEFAULT 10001;
  DECLARE v_found, v_bytes BIGINT;
  DECLARE v_fits BOOL;
  SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
  START TRANSACTION READ ONLY;
  REPEAT
    SELECT COUNT(*), COALESCE(SUM(bytes), 0) INTO v_rows, v_bytes
    FROM (SELECT bytes FROM muster_record FORCE INDEX (PRIMARY)
          WHERE registry = p_registry AND (kind > p_kind OR (kind = p_kind AND record_key > p_key))
          ORDER BY kind, record_key LIMIT v_rows) page;
    SET v_found = COALESCE(v_found, v_rows);
    CALL muster_shrink(v_rows, v_bytes, 4194304, v_fits);
  UNTIL v_fits END REPEAT;
  SELECT revision, batch, v_found > v_rows
  FROM muster_checkpoint c LEFT JOIN muster_log l ON l.registry = p_registry AND last_revision = revision
  WHERE c.registry = p_registry;
  SELECT kind, record_key, value, detail, owner, author, revision, time_ms FROM muster_record FORCE INDEX (PRIMARY)
  WHERE registry = p_registry AND (kind > p_kind OR (kind = p_kind AND record_key > p_key))
  ORDER BY kind, record_key LIMIT v_rows;
  COMMIT;
END//

DROP PROCEDURE IF EXISTS muster_join//
CREATE PROCEDURE muster_join(p_namespace VARBINARY(255), p_new_registry BIGINT, p_agent BIGINT, p_epoch BIGINT,
                             p_beat BIGINT, p_host VARBINARY(1024), p_pid BIGINT, p_version VARBINARY(255))
SQL SECURITY INVOKER
BEGIN
  DECLARE v_registry, v_head, v_oldest, v_now BIGINT;
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
  START TRANSACTION;
  SELECT registry INTO v_registry FROM muster_counter WHERE namespace = p_namespace;
  IF v_registry IS NULL THEN
    INSERT INTO muster_counter (registry, namespace) VALUES (p_new_registry, p_namespace)
    ON DUPLICATE KEY UPDATE head = head;
    SELECT registry INTO v_registry FROM muster_counter WHERE namespace = p_namespace;
    INSERT INTO muster_checkpoint (registry) VALUES (v_registry) ON DUPLICATE KEY UPDATE oldest = oldest;
  END IF;
  SELECT head INTO v_head FROM muster_counter WHERE registry = v_registry FOR UPDATE;
  SELECT oldest INTO v_oldest FROM muster_checkpoint WHERE registry = v_registry;

  SET v_now = UNIX_TIMESTAMP(NOW(3)) * 1000;
  INSERT INTO muster_agent (registry, agent, epoch, heartbeat_count, host, pid, version, started_ms, heartbeat_ms)
  VALUES (v_registry, p_agent, p_epoch, p_beat, p_host, p_pid, p_version, v_now, v_now)
  ON DUPLICATE KEY UPDATE epoch = GREATEST(epoch, p_epoch), heartbeat_count = GREATEST(heartbeat_count, p_beat), host = p_host, pid = p_pid,
                          version = p_version, heartbeat_ms = v_now;
  COMMIT;
  DELETE FROM muster_spool WHERE registry = v_registry AND agent = p_agent;
  SELECT v_registry, v_head, v_oldest, v_now;
END//

-- Gives whether the agent is fenced, then the agents, and then what muster_read gives.
DROP PROCEDURE IF EXISTS muster_heartbeat//
CREATE PROCEDURE muster_heartbeat(p_registry BIGINT, p_agent BIGINT, p_epoch BIGINT, p_beat BIGINT, p_applied BIGINT,
                                  p_after BIGINT, p_only BIGINT) SQL SECURITY INVOKER
BEGIN
  CALL muster_require_writable();
  UPDATE muster_agent SET heartbeat_count = p_beat, applied = p_applied, heartbeat_ms = UNIX_TIMESTAMP(NOW(3)) * 1000
  WHERE registry = p_registry AND agent = p_agent AND epoch = p_epoch;
  SELECT ROW_COUNT() = 0;
  SELECT agent, heartbeat_count, applied, host, pid, version, started_ms, heartbeat_ms FROM muster_agent
  WHERE registry = p_registry AND p_only IN (0, agent) ORDER BY agent;
  CALL muster_read(p_registry, p_agent, p_after);
END//

-- Puts a chunk in an agent's spool. Only the batch's own chunks from there on are in the way, but at place 0 those of
-- older batches go too.
DROP PROCEDURE IF EXISTS muster_spool//
CREATE PROCEDURE muster_spool(p_registry BIGINT, p_agent BIGINT, p_batch BIGINT, p_place BIGINT, p_events INT,
                              p_marks BIGINT, p_entries MEDIUMBLOB, p_vals MEDIUMBLOB) SQL SECURITY INVOKER
BEGIN
  DECLARE v_bytes INT DEFAULT LENGTH(@muster_entries := p_entries) + LENGTH(@muster_vals := p_vals);
  DELETE FROM muster_spool
  WHERE registry = p_registry AND agent = p_agent AND (p_place = 0 OR (batch = p_batch AND place >= p_place));
  INSERT INTO muster_spool
  VALUES (p_registry, p_agent, p_batch, p_place, p_events, p_marks, v_bytes, @muster_entries, @muster_vals);
END//

-- Whether the log lacks the base, or has an event after it for which the condition p_breaks holds. Only chunks with one
-- of p_marks can have one.
DROP PROCEDURE IF EXISTS muster_conflicts//
CREATE PROCEDURE muster_conflicts(p_registry BIGINT, p_base BIGINT, p_base_batch BIGINT, p_marks BIGINT,
                                  p_breaks LONGBLOB, OUT p_conflict BOOL) SQL SECURITY INVOKER
BEGIN
  DECLARE v_marked BOOL;
  SELECT MAX(oldest <= p_base AND (p_base = 0 OR (p_base > last_revision - events AND batch = p_base_batch)))
         IS NOT TRUE, MAX(last_revision > p_base AND event_mask & p_marks)
  INTO p_conflict, v_marked FROM muster_checkpoint c LEFT JOIN muster_log l FORCE INDEX (PRIMARY)
    ON l.registry = p_registry AND last_revision >= p_base
  WHERE c.registry = p_registry;
  IF v_marked AND NOT p_conflict THEN
    -- Pruning may have gone on meanwhile.
    SET @muster_query = CONCAT(
      'SELECT oldest > ', p_base, ' OR EXISTS (SELECT 1 FROM muster_event WHERE registry = ', p_registry,
      ' AND chunk > ', p_base, ' AND event_mask & ', p_marks, ' AND revision > ', p_base, ' AND (', p_breaks,
      ')) INTO @muster_broken FROM muster_checkpoint WHERE registry = ', p_registry);
    PREPARE muster_query FROM @muster_query;
    EXECUTE muster_query;
    SET p_conflict = @muster_broken;
  END IF;
END//

-- Gives the new head, the oldest revision, the base's batch, the time and the outcome: 1 for committed, 2 for conflict,
-- 3 for busy and 4 for fenced. Unless it committed right after the base, what muster_read gives follows. p_silences
-- reads "agent:heartbeat_count,agent:heartbeat_count,".
DROP PROCEDURE IF EXISTS muster_append//
CREATE PROCEDURE muster_append(p_registry BIGINT, p_agent BIGINT, p_epoch BIGINT, p_base BIGINT, p_base_batch BIGINT,
                               p_batch BIGINT, p_spooled BIGINT, p_floor BIGINT, p_turn_ms BIGINT, p_silences BLOB,
                               p_breaking_marks BIGINT, p_breaks LONGBLOB, p_events INT, p_marks BIGINT,
                               p_entries MEDIUMBLOB, p_vals MEDIUMBLOB) SQL SECURITY INVOKER
BEGIN
  DECLARE v_bytes INT DEFAULT LENGTH(@muster_entries := p_entries) + LENGTH(@muster_vals := p_vals);
  DECLARE v_outcome, v_head, v_head_batch, v_new_head, v_turn_from_ms, v_turn_until_ms, v_oldest, v_now BIGINT;
  DECLARE v_current, v_conflict BOOL DEFAULT FALSE;
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
  START TRANSACTION;
  attempt: BEGIN
    DECLARE EXIT HANDLER FOR 1205, 1213 BEGIN ROLLBACK; SET v_outcome = 3; END;
    SELECT head, head_batch, GREATEST(head, p_floor) + p_spooled + p_events, reserved_from_ms,
           IF(reserved_for = p_agent, 0, reserved_until_ms)
    INTO v_head, v_head_batch, v_new_head, v_turn_from_ms, v_turn_until_ms
    FROM muster_counter WHERE registry = p_registry FOR UPDATE;
    -- On a server that has turned read-only this finds nothing, and muster_read then says why.
    SELECT epoch = p_epoch, oldest, FLOOR(UNIX_TIMESTAMP(NOW(3)) * 1000) INTO v_current, v_oldest, v_now
    FROM muster_checkpoint c LEFT JOIN muster_agent a ON a.registry = p_registry AND agent = p_agent
    WHERE c.registry = p_registry AND CONCAT(@@global.read_only) IN ('0', 'OFF');
    IF v_current AND p_spooled > 0 THEN
      SELECT SUM(events) = p_spooled AND MAX(place + events) = p_spooled INTO v_current FROM muster_spool
      WHERE registry = p_registry AND agent = p_agent AND batch = p_batch AND place < p_spooled FOR UPDATE;
    END IF;
    SET v_outcome = IF(v_now >= v_turn_from_ms AND v_now < v_turn_until_ms, 3, IF(v_current, 1, 4));
    IF v_outcome <> 1 THEN
      LEAVE attempt;
    END IF;

    IF v_head <> p_base OR v_head_batch <> p_base_batch THEN
      CALL muster_conflicts(p_registry, p_base, p_base_batch, p_breaking_marks, p_breaks, v_conflict);
    END IF;
    WHILE LENGTH(p_silences) > 0 AND NOT v_conflict DO
      SELECT COALESCE(MAX(heartbeat_count), 0) <> CAST(SUBSTRING_INDEX(SUBSTRING_INDEX(p_silences, ',', 1), ':', -1) AS SIGNED)
      INTO v_conflict FROM muster_agent
      WHERE registry = p_registry AND agent = CAST(SUBSTRING_INDEX(p_silences, ':', 1) AS SIGNED) FOR UPDATE;
      SET p_silences = SUBSTRING(p_silences, LOCATE(',', p_silences) + 1);
    END WHILE;
    IF v_conflict IS NOT FALSE THEN
      UPDATE muster_counter SET reserved_for = p_agent, reserved_from_ms = v_now, reserved_until_ms = v_now + p_turn_ms
      WHERE registry = p_registry;
      SET v_outcome = 2;
      LEAVE attempt;
    END IF;

    IF p_spooled > 0 THEN
      INSERT INTO muster_log
      SELECT registry, v_new_head - p_events - p_spooled + place + events, events, batch, v_now, event_mask, bytes,
             entries, vals
      FROM muster_spool WHERE registry = p_registry AND agent = p_agent AND batch = p_batch AND place < p_spooled;
    END IF;
    IF p_events > 0 THEN
      INSERT INTO muster_log
      VALUES (p_registry, v_new_head, p_events, p_batch, v_now, p_marks, v_bytes, @muster_entries, @muster_vals);
    END IF;
    UPDATE muster_counter SET head = v_new_head, head_batch = p_batch, reserved_until_ms = 0 WHERE registry = p_registry;
  END;
  COMMIT;

  SELECT v_new_head, v_oldest, p_base_batch, v_now, v_outcome;
  IF v_outcome > 2 THEN
    CALL muster_read(p_registry, p_agent, p_base);
  ELSEIF v_outcome = 2 OR v_head <> p_base THEN
    CALL muster_page(p_registry, p_agent, p_base, IF(v_outcome = 1, v_head, NULL), v_head);
  END IF;
  IF v_outcome = 1 AND p_spooled > 0 THEN
    DELETE FROM muster_spool WHERE registry = p_registry AND agent = p_agent;
  END IF;
END//

DELIMITER ;
