-- An agent's own row and its spool.

-- Here p_registry is the id that the namespace gets if it is new.
CREATE PROCEDURE muster_join(p_registry BIGINT, p_agent BIGINT, p_epoch BIGINT, p_namespace VARBINARY(255),
                             p_heartbeat_count BIGINT, p_host VARBINARY(1024), p_pid BIGINT, p_version VARBINARY(255))
SQL SECURITY INVOKER
BEGIN
  DECLARE v_registry, v_head, v_oldest, v_now BIGINT;
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
  CALL muster_require_inspected();
  START TRANSACTION;
  SELECT registry INTO v_registry FROM muster_counter WHERE namespace = p_namespace;
  IF v_registry IS NULL THEN
    INSERT INTO muster_counter (registry, namespace) VALUES (p_registry, p_namespace)
    ON DUPLICATE KEY UPDATE head = head;
    SELECT registry INTO v_registry FROM muster_counter WHERE namespace = p_namespace;
    INSERT INTO muster_checkpoint (registry) VALUES (v_registry) ON DUPLICATE KEY UPDATE oldest = oldest;
  END IF;
  UPDATE muster_counter SET writes = writes + 1 WHERE registry = v_registry;
  SELECT head INTO v_head FROM muster_counter WHERE registry = v_registry;
  SELECT oldest INTO v_oldest FROM muster_checkpoint WHERE registry = v_registry;

  SET v_now = UNIX_TIMESTAMP(NOW(3)) * 1000;
  INSERT INTO muster_agent (registry, agent, epoch, heartbeat_count, host, pid, version, started_ms, heartbeat_ms)
  VALUES (v_registry, p_agent, p_epoch, p_heartbeat_count, p_host, p_pid, p_version, v_now, v_now)
  ON DUPLICATE KEY UPDATE
    epoch = GREATEST(epoch, p_epoch), heartbeat_count = GREATEST(heartbeat_count, p_heartbeat_count),
    host = p_host, pid = p_pid, version = p_version, heartbeat_ms = v_now;
  COMMIT;
  CALL muster_require_replicated(v_registry, p_agent);
  DELETE FROM muster_spool WHERE registry = v_registry AND agent = p_agent;
  SELECT v_registry, v_head, v_oldest, v_now;
END//

-- Gives whether the agent is fenced, then the agents, and then what muster_read gives.
CREATE PROCEDURE muster_heartbeat(p_registry BIGINT, p_agent BIGINT, p_epoch BIGINT, p_heartbeat_count BIGINT,
                                  p_applied BIGINT, p_after BIGINT, p_only BIGINT) SQL SECURITY INVOKER
BEGIN
  CALL muster_require_inspected();
  -- Looking up the tables' engines costs more than the rest, so only one heartbeat in eight does it.
  IF p_heartbeat_count % 8 = 0 THEN
    SELECT COUNT(*) = 0 INTO @muster_passed FROM information_schema.tables
    WHERE table_schema = DATABASE() AND table_name IN (@table_names@) AND engine <> 'InnoDB';
    IF NOT @muster_passed THEN
      SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'one of the tables is no longer InnoDB';
    END IF;
  END IF;
  UPDATE muster_agent SET heartbeat_count = p_heartbeat_count, applied = p_applied,
                          heartbeat_ms = UNIX_TIMESTAMP(NOW(3)) * 1000
  WHERE registry = p_registry AND agent = p_agent AND epoch = p_epoch;
  SELECT ROW_COUNT() = 0;
  CALL muster_require_replicated(p_registry, p_agent);
  SELECT agent, heartbeat_count, applied, host, pid, version, started_ms, heartbeat_ms FROM muster_agent
  WHERE registry = p_registry AND p_only IN (0, agent) ORDER BY agent;
  CALL muster_read(p_registry, p_agent, p_after, 0);
END//

-- Puts a chunk in the agent's spool, in place of the batch's chunks from there on. At offset 0 it drops the chunks of
-- older batches too.
--
-- MariaDB spells out each local variable in the text of a statement that uses it, which is slow for a large one. So
-- the chunk goes into user variables, by way of a declaration, which has no such text.
CREATE PROCEDURE muster_spool(p_registry BIGINT, p_agent BIGINT, p_batch BIGINT, p_offset BIGINT, p_events INT,
                              p_event_mask BIGINT, p_entries MEDIUMBLOB, p_vals MEDIUMBLOB) SQL SECURITY INVOKER
BEGIN
  DECLARE v_bytes INT DEFAULT LENGTH(@muster_entries := p_entries) + LENGTH(@muster_vals := p_vals);
  CALL muster_require_inspected();
  DELETE FROM muster_spool
  WHERE registry = p_registry AND agent = p_agent AND (p_offset = 0 OR (batch = p_batch AND place >= p_offset));
  INSERT INTO muster_spool
  VALUES (p_registry, p_agent, p_batch, p_offset, p_events, p_event_mask, v_bytes, @muster_entries, @muster_vals);
END//
