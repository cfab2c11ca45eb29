-- An agent's own row and its spool.

CREATE PROCEDURE muster_drop_spool(p_registry BIGINT, p_agent BIGINT, p_from BIGINT) SQL SECURITY INVOKER
BEGIN
  DELETE muster_spool, muster_body FROM muster_spool STRAIGHT_JOIN muster_body FORCE INDEX (PRIMARY)
    ON muster_body.body = muster_spool.body
  WHERE registry = p_registry AND agent = p_agent AND place >= p_from;
END//

-- Here p_registry is the id that the namespace gets if it is new. A change to the settings that p_server and
-- p_synchronous come from fails every call, so the change is recorded here before anything else commits. That
-- record can itself be lost, so the agent also names p_lossy_server, on which it last saw commits wait for nobody.
CREATE PROCEDURE muster_join(p_registry BIGINT, p_agent BIGINT, p_epoch BIGINT, p_namespace VARBINARY(255),
                             p_heartbeat_count BIGINT, p_host VARBINARY(1024), p_pid BIGINT, p_version VARBINARY(255),
                             p_capacity_bytes BIGINT, p_server VARBINARY(255), p_synchronous BOOL,
                             p_lossy_server VARBINARY(255)) SQL SECURITY INVOKER
BEGIN
  DECLARE v_registry, v_head, v_oldest, v_now, v_failovers BIGINT;
  DECLARE v_moved BOOL;
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
  CALL muster_require_inspected();
  CALL muster_require_places();
  START TRANSACTION;
  SELECT registry INTO v_registry FROM muster_counter WHERE namespace = p_namespace;
  IF v_registry IS NULL THEN
    INSERT INTO muster_counter (registry, namespace) VALUES (p_registry, p_namespace)
    ON DUPLICATE KEY UPDATE writes = writes;
    SELECT registry INTO v_registry FROM muster_counter WHERE namespace = p_namespace;
    INSERT INTO muster_checkpoint (registry) VALUES (v_registry) ON DUPLICATE KEY UPDATE oldest = oldest;
    INSERT IGNORE INTO muster_log VALUES (v_registry, 0, 0, 0, 0, 0, 0, '', '', NULL, NULL);
  END IF;
  SELECT server <> p_server, failovers + IF(server <> p_server AND (NOT synchronous OR server = p_lossy_server), 1, 0)
  INTO v_moved, v_failovers FROM muster_counter WHERE registry = v_registry FOR UPDATE;
  UPDATE muster_counter SET writes = writes + 1, server = p_server, synchronous = p_synchronous, failovers = v_failovers
  WHERE registry = v_registry;
  IF v_moved THEN
    UPDATE muster_agent SET silent_ms = 0, silent_as_of = 0 WHERE registry = v_registry AND silent_ms > 0;
  END IF;
  SELECT MAX(last_revision) INTO v_head FROM muster_log WHERE registry = v_registry;
  SELECT oldest INTO v_oldest FROM muster_checkpoint WHERE registry = v_registry;

  SET v_now = UNIX_TIMESTAMP(NOW(3)) * 1000;
  INSERT INTO muster_agent (registry, agent, epoch, heartbeat_count, host, pid, version, started_ms, heartbeat_ms,
                            capacity_bytes)
  VALUES (v_registry, p_agent, p_epoch, p_heartbeat_count, p_host, p_pid, p_version, v_now, v_now, p_capacity_bytes)
  ON DUPLICATE KEY UPDATE
    epoch = GREATEST(epoch, p_epoch), heartbeat_count = GREATEST(heartbeat_count, p_heartbeat_count),
    host = p_host, pid = p_pid, version = p_version, heartbeat_ms = v_now, capacity_bytes = p_capacity_bytes,
    silent_ms = 0, silent_as_of = 0;
  COMMIT;
  CALL muster_require_replicated(v_registry, p_agent);
  CALL muster_drop_spool(v_registry, p_agent, 0);
  SELECT v_registry, v_head, v_oldest, v_now, v_failovers;
END//

-- p_silences is a JSON array with four numbers for each agent: its id, its count, and the two parts of its silence.
CREATE PROCEDURE muster_record_silences(p_registry BIGINT, p_silences MEDIUMTEXT CHARACTER SET utf8mb4)
SQL SECURITY INVOKER
BEGIN
  DECLARE v_index INT DEFAULT 0;
  DECLARE v_agent, v_count BIGINT;
  DECLARE EXIT HANDLER FOR @lock_errors@ ROLLBACK;
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
  START TRANSACTION;
  WHILE v_index < JSON_LENGTH(p_silences) DO
    SET v_agent = JSON_EXTRACT(p_silences, CONCAT('$[', v_index, ']')),
        v_count = JSON_EXTRACT(p_silences, CONCAT('$[', v_index + 1, ']'));
    SELECT COUNT(*) INTO @muster_passed FROM muster_agent
    WHERE registry = p_registry AND agent = v_agent AND heartbeat_count = v_count FOR UPDATE SKIP LOCKED;
    IF @muster_passed THEN
      UPDATE muster_agent SET silent_ms = JSON_EXTRACT(p_silences, CONCAT('$[', v_index + 2, ']')),
                              silent_as_of = JSON_EXTRACT(p_silences, CONCAT('$[', v_index + 3, ']'))
      WHERE registry = p_registry AND agent = v_agent;
    END IF;
    SET v_index = v_index + 4;
  END WHILE;
  COMMIT;
END//

-- Gives whether the agent is fenced, the log's size and the least capacity. Then it gives the agents, and then what
-- muster_read gives.
CREATE PROCEDURE muster_heartbeat(p_registry BIGINT, p_agent BIGINT, p_epoch BIGINT, p_heartbeat_count BIGINT,
                                  p_applied BIGINT, p_after BIGINT, p_only BIGINT, p_max_bytes BIGINT,
                                  p_silences MEDIUMTEXT CHARACTER SET utf8mb4) SQL SECURITY INVOKER
BEGIN
  DECLARE v_fenced BOOL;
  DECLARE v_counted, v_log_bytes BIGINT;
  DECLARE v_now BIGINT DEFAULT UNIX_TIMESTAMP(NOW(3)) * 1000;
  CALL muster_require_inspected();
  -- Looking up the tables' engines costs more than the rest, so only one heartbeat in eight does it.
  IF p_heartbeat_count % 8 = 0 THEN
    SELECT COUNT(*) = 0 INTO @muster_passed FROM information_schema.tables
    WHERE table_schema = DATABASE() AND table_name IN (@table_names@) AND engine <> 'InnoDB';
    IF NOT @muster_passed THEN
      SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'one of the tables is no longer InnoDB';
    END IF;
  END IF;
  UPDATE muster_agent
  SET heartbeat_count = p_heartbeat_count, applied = p_applied, heartbeat_ms = v_now, silent_ms = 0, silent_as_of = 0
  WHERE registry = p_registry AND agent = p_agent AND epoch = p_epoch;
  SET v_fenced = ROW_COUNT() = 0;
  CALL muster_require_replicated(p_registry, p_agent);
  IF p_silences <> '[]' AND NOT v_fenced THEN
    CALL muster_record_silences(p_registry, p_silences);
  END IF;
  SELECT counted, counted_bytes - purged_bytes INTO v_counted, v_log_bytes FROM muster_checkpoint
  WHERE registry = p_registry;
  SELECT v_fenced, CAST(v_log_bytes + COALESCE(SUM(bytes), 0) AS SIGNED),
         (SELECT capacity_bytes FROM muster_agent FORCE INDEX (by_capacity)
          WHERE registry = p_registry AND capacity_bytes > 0 AND heartbeat_ms >= v_now - 60000
          ORDER BY capacity_bytes LIMIT 1)
  FROM muster_log FORCE INDEX (PRIMARY)
  WHERE registry = p_registry AND last_revision > v_counted AND last_revision <= v_counted + @page_rows@;
  SELECT agent, heartbeat_count, applied, host, pid, version, started_ms, heartbeat_ms, silent_ms, silent_as_of
  FROM muster_agent FORCE INDEX (PRIMARY, by_silence)
  WHERE registry = p_registry AND (p_only = 0 OR agent = p_only OR silent_ms > 0) ORDER BY agent;
  CALL muster_read(p_registry, p_agent, p_after, @page_rows@, p_max_bytes, 0);
END//

-- Puts a chunk in the agent's spool, in place of all from there on.
--
-- MariaDB spells out each local variable in the text of a statement that uses it, which is slow for a large one. So
-- the chunk goes into user variables, by way of a declaration, which has no such text.
CREATE PROCEDURE muster_spool(p_registry BIGINT, p_agent BIGINT, p_batch BIGINT, p_offset BIGINT, p_events INT,
                              p_event_mask BIGINT, p_bytes INT, p_key_range VARBINARY(255), p_entries MEDIUMBLOB,
                              p_vals MEDIUMBLOB) SQL SECURITY INVOKER
BEGIN
  DECLARE v_unused INT DEFAULT LENGTH(@muster_entries := p_entries) + LENGTH(@muster_vals := p_vals);
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
  CALL muster_require_inspected();
  CALL muster_drop_spool(p_registry, p_agent, p_offset);
  START TRANSACTION;
  INSERT INTO muster_body (entries, vals) VALUES (@muster_entries, @muster_vals);
  INSERT INTO muster_spool
  VALUES (p_registry, p_agent, p_batch, p_offset, p_events, p_event_mask, p_bytes, p_key_range, LAST_INSERT_ID());
  COMMIT;
END//
