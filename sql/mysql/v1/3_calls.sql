-- What an agent calls; agent/core/calls.h says what each must do. Its session is READ COMMITTED, in UTC.
--
-- A procedure that opens a transaction rolls it back on any error, so that no lock waits on the agent. Tables are read
-- with SELECT ... INTO, since a subquery in SET or IF would lock the rows.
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

-- The first events after p_after and up to p_goal that are within p_rows and p_max_bytes: how many, and the last.
DROP PROCEDURE IF EXISTS muster_measure//
CREATE PROCEDURE muster_measure(p_registry BIGINT, p_after BIGINT, INOUT p_goal BIGINT, INOUT p_rows BIGINT,
                                p_max_bytes BIGINT) SQL SECURITY INVOKER
BEGIN
  DECLARE v_bytes BIGINT;
  DECLARE v_fits BOOL;
  REPEAT
    SELECT COUNT(*), COALESCE(SUM(bytes), 0), COALESCE(MAX(revision), p_after) INTO p_rows, v_bytes, p_goal
    FROM (SELECT revision, bytes FROM muster_log FORCE INDEX (PRIMARY)
          WHERE registry = p_registry AND revision > p_after AND revision <= p_goal
          ORDER BY revision LIMIT p_rows) page;
    CALL muster_shrink(p_rows, v_bytes, p_max_bytes, v_fits);
  UNTIL v_fits END REPEAT;
END//

-- Gives the head, the oldest revision, the anchor, the time and the goal, which is p_goal or else the head. Then, if
-- there may be any, it gives a page of the events after p_after and up to the goal.
DROP PROCEDURE IF EXISTS muster_read//
CREATE PROCEDURE muster_read(p_registry BIGINT, p_agent BIGINT, p_after BIGINT, p_goal BIGINT) SQL SECURITY INVOKER
BEGIN
  DECLARE v_head, v_oldest, v_anchor BIGINT;
  DECLARE v_rows BIGINT DEFAULT 10000;
  DECLARE v_durable BOOL DEFAULT p_goal IS NOT NULL;  -- The caller has committed since the goal.
  SELECT head, oldest, head_batch INTO v_head, v_oldest, v_anchor
  FROM muster_counter JOIN muster_checkpoint USING (registry) WHERE registry = p_registry;
  CALL muster_require_writable();
  IF v_head = p_after THEN
    SELECT v_head, v_oldest, v_anchor, FLOOR(UNIX_TIMESTAMP(NOW(3)) * 1000), v_head;
  ELSEIF v_head IS NULL THEN
    SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'the server has lost the namespace';
  ELSE
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    START TRANSACTION READ ONLY;
    SELECT head, oldest, COALESCE(p_goal, head),
           (SELECT batch FROM muster_log WHERE registry = p_registry AND revision = p_after)
    INTO v_head, v_oldest, p_goal, v_anchor
    FROM muster_counter JOIN muster_checkpoint USING (registry) WHERE registry = p_registry;
    SELECT v_head, v_oldest, v_anchor, FLOOR(UNIX_TIMESTAMP(NOW(3)) * 1000), p_goal;
    IF p_goal - p_after > 4 THEN
      CALL muster_measure(p_registry, p_after, p_goal, v_rows, 4194304);
    END IF;
    SELECT kind, record_key, value, detail, owner, author, revision, time_ms, batch, action, ends
    FROM muster_log FORCE INDEX (PRIMARY)
    WHERE registry = p_registry AND revision > p_after AND revision <= p_goal ORDER BY revision;
    COMMIT;
    -- With no binary log, InnoDB shows a commit just before it is on disk, and a crash could take back what was read.
    -- Any later commit flushes it.
    IF v_head > p_after AND NOT v_durable AND NOT @@global.log_bin THEN
      UPDATE muster_agent SET flushes = flushes + 1 WHERE registry = p_registry AND agent = p_agent;
    END IF;
  END IF;
END//

-- Gives whether more follows, and then a page of the checkpoint.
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
  SELECT v_found > v_rows;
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
  DECLARE v_registry, v_head, v_oldest, v_checkpoint, v_now BIGINT;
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
  SELECT oldest, revision INTO v_oldest, v_checkpoint FROM muster_checkpoint WHERE registry = v_registry;

  SET v_now = UNIX_TIMESTAMP(NOW(3)) * 1000;
  INSERT INTO muster_agent (registry, agent, epoch, beat, host, pid, version, started_ms, beat_ms)
  VALUES (v_registry, p_agent, p_epoch, p_beat, p_host, p_pid, p_version, v_now, v_now)
  ON DUPLICATE KEY UPDATE epoch = GREATEST(epoch, p_epoch), beat = GREATEST(beat, p_beat), host = p_host, pid = p_pid,
                          version = p_version, beat_ms = v_now;
  COMMIT;
  DELETE FROM muster_spool WHERE registry = v_registry AND agent = p_agent;
  SELECT v_registry, v_head, v_oldest, v_checkpoint, v_now;
END//

-- Gives whether the agent is fenced, then the agents, and then what muster_read gives.
DROP PROCEDURE IF EXISTS muster_heartbeat//
CREATE PROCEDURE muster_heartbeat(p_registry BIGINT, p_agent BIGINT, p_epoch BIGINT, p_beat BIGINT, p_applied BIGINT,
                                  p_after BIGINT, p_only BIGINT) SQL SECURITY INVOKER
BEGIN
  CALL muster_require_writable();
  UPDATE muster_agent SET beat = p_beat, applied = p_applied, beat_ms = UNIX_TIMESTAMP(NOW(3)) * 1000
  WHERE registry = p_registry AND agent = p_agent AND epoch = p_epoch;
  SELECT ROW_COUNT() = 0;
  SELECT agent, beat, applied, host, pid, version, started_ms, beat_ms FROM muster_agent
  WHERE registry = p_registry AND p_only IN (0, agent) ORDER BY agent;
  CALL muster_read(p_registry, p_agent, p_after, NULL);
END//

-- Whether the log lacks the base, or has an event after it for which the condition p_breaks holds.
DROP PROCEDURE IF EXISTS muster_conflicts//
CREATE PROCEDURE muster_conflicts(p_registry BIGINT, p_base BIGINT, p_base_batch BIGINT, p_breaks LONGBLOB,
                                  OUT p_conflict BOOL) SQL SECURITY INVOKER
BEGIN
  SET @muster_query = CONCAT('SELECT EXISTS (SELECT 1 FROM muster_log FORCE INDEX (PRIMARY) WHERE registry = ',
                             p_registry, ' AND revision > ', p_base, ' AND (', p_breaks, ')) INTO @muster_broken');
  PREPARE muster_query FROM @muster_query;
  EXECUTE muster_query;
  -- Pruning starts at the old end, so if the base is still there, the scan missed nothing.
  SELECT @muster_broken OR NOT IF(p_base = 0, oldest = 0, EXISTS (
    SELECT 1 FROM muster_log WHERE registry = p_registry AND revision = p_base AND batch = p_base_batch))
  INTO p_conflict FROM muster_checkpoint WHERE registry = p_registry;
END//

-- An append is one query: this call, an INSERT of the changes from revision @muster_next on, and muster_end_append.
-- If it may not go ahead, this ends the transaction and skips the rest with error 30002 (conflict), 30003 (busy) or
-- 30004 (fenced). p_silences reads "agent:beat,agent:beat,".
DROP PROCEDURE IF EXISTS muster_begin_append//
CREATE PROCEDURE muster_begin_append(p_registry BIGINT, p_agent BIGINT, p_epoch BIGINT, p_base BIGINT,
                                     p_base_batch BIGINT, p_batch BIGINT, p_spooled BIGINT, p_changes BIGINT,
                                     p_floor BIGINT, p_turn_ms BIGINT, p_silences BLOB, p_breaks LONGBLOB)
SQL SECURITY INVOKER
BEGIN
  DECLARE v_head, v_head_batch, v_turn_agent, v_turn_from_ms, v_turn_until_ms, v_epoch, v_count, v_beat BIGINT;
  DECLARE v_conflict BOOL DEFAULT FALSE;
  DECLARE EXIT HANDLER FOR 1205, 1213 BEGIN ROLLBACK; SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 30003; END;
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
  CALL muster_require_writable();
  START TRANSACTION;
  SELECT head, head_batch, turn_agent, turn_from_ms, turn_until_ms
  INTO v_head, v_head_batch, v_turn_agent, v_turn_from_ms, v_turn_until_ms
  FROM muster_counter WHERE registry = p_registry FOR UPDATE;
  SELECT MAX(epoch), FLOOR(UNIX_TIMESTAMP(NOW(3)) * 1000), GREATEST(v_head, p_floor) + 1 + p_spooled, v_head
  INTO v_epoch, @muster_now, @muster_next, @muster_head
  FROM muster_agent WHERE registry = p_registry AND agent = p_agent;
  IF v_turn_agent <> p_agent AND @muster_now >= v_turn_from_ms AND @muster_now < v_turn_until_ms THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 30003;
  END IF;
  IF p_spooled > 0 THEN
    SELECT COUNT(*) INTO v_count FROM muster_spool
    WHERE registry = p_registry AND agent = p_agent AND batch = p_batch AND place < p_spooled;
  END IF;
  IF NOT v_epoch <=> p_epoch OR v_count <> p_spooled THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 30004;
  END IF;

  IF v_head <> p_base OR v_head_batch <> p_base_batch THEN
    CALL muster_conflicts(p_registry, p_base, p_base_batch, p_breaks, v_conflict);
  END IF;
  WHILE LENGTH(p_silences) > 0 AND NOT v_conflict DO
    SELECT COALESCE(MAX(beat), 0) INTO v_beat FROM muster_agent
    WHERE registry = p_registry AND agent = CAST(SUBSTRING_INDEX(p_silences, ':', 1) AS SIGNED) FOR UPDATE;
    SET v_conflict = v_beat <> CAST(SUBSTRING_INDEX(SUBSTRING_INDEX(p_silences, ',', 1), ':', -1) AS SIGNED),
        p_silences = SUBSTRING(p_silences, LOCATE(',', p_silences) + 1);
  END WHILE;
  IF v_conflict IS NOT FALSE THEN
    UPDATE muster_counter SET turn_agent = p_agent, turn_from_ms = @muster_now, turn_until_ms = @muster_now + p_turn_ms
    WHERE registry = p_registry;
    COMMIT;
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 30002;
  END IF;

  IF p_spooled > 0 THEN
    INSERT INTO muster_log
    SELECT registry, @muster_next - p_spooled + place, batch, @muster_now, action, ends, owner, bytes, kind, record_key,
           author, detail, value
    FROM muster_spool WHERE registry = p_registry AND agent = p_agent AND batch = p_batch AND place < p_spooled;
    IF ROW_COUNT() <> p_spooled THEN
      SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 30004;
    END IF;
  END IF;
  UPDATE muster_counter SET head = @muster_next + p_changes - 1, head_batch = p_batch, turn_until_ms = 0
  WHERE registry = p_registry;
  -- If the INSERT fails while the agent is frozen, this frees the row.
  SET SESSION wait_timeout = 2;
END//

-- Gives the revision after the spooled changes and the commit's time, with the oldest revision and the old head. If
-- that head is not the base, what muster_read gives follows.
DROP PROCEDURE IF EXISTS muster_end_append//
CREATE PROCEDURE muster_end_append(p_registry BIGINT, p_agent BIGINT, p_base BIGINT, p_spooled BIGINT)
SQL SECURITY INVOKER
BEGIN
  COMMIT;
  SET SESSION wait_timeout = 28800;
  IF p_spooled > 0 THEN
    DELETE FROM muster_spool WHERE registry = p_registry AND agent = p_agent;
  END IF;
  SELECT @muster_next, @muster_now, oldest, @muster_head FROM muster_checkpoint WHERE registry = p_registry;
  IF @muster_head <> p_base THEN
    CALL muster_read(p_registry, p_agent, p_base, @muster_head);
  END IF;
END//

DELIMITER ;
