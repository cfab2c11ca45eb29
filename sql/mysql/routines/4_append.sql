-- Appending. agent/core/model/append_rule.h has the same rule in C++.

-- Whether the log lacks the base, or has an event after it for which the condition p_breaks holds. Only a chunk whose
-- mask shares a bit with p_event_mask can have such an event. If those chunks have too many events to search while
-- others wait for the counter row, that is a conflict too. The caller has to read them in any case.
CREATE PROCEDURE muster_conflicts(p_registry BIGINT, p_base BIGINT, p_base_batch BIGINT, p_event_mask BIGINT,
                                  p_breaks LONGBLOB, OUT p_conflict BOOL) SQL SECURITY INVOKER
BEGIN
  DECLARE v_suspects BIGINT;
  SELECT MAX(oldest <= p_base AND (p_base = 0 OR (p_base > last_revision - events AND batch = p_base_batch)))
         IS NOT TRUE, SUM(IF(last_revision > p_base AND event_mask & p_event_mask, events, 0))
  INTO p_conflict, v_suspects FROM muster_checkpoint c LEFT JOIN muster_log l FORCE INDEX (PRIMARY)
    ON l.registry = p_registry AND last_revision >= p_base
  WHERE c.registry = p_registry;
  IF v_suspects > 50000 THEN
    SET p_conflict = TRUE;
  ELSEIF v_suspects > 0 AND NOT p_conflict THEN
    -- Pruning may have gone on meanwhile.
    SET @muster_query = CONCAT(
      'SELECT oldest > ', p_base, ' OR EXISTS (SELECT 1 FROM muster_event WHERE registry = ', p_registry,
      ' AND chunk > ', p_base, ' AND event_mask & ', p_event_mask, ' AND revision > ', p_base, ' AND (', p_breaks,
      ')) INTO @muster_broken FROM muster_checkpoint WHERE registry = ', p_registry);
    PREPARE muster_query FROM @muster_query;
    EXECUTE muster_query;
    SET p_conflict = @muster_broken;
  END IF;
END//

-- Gives the outcome, the first revision and the time of the commit, and then a page of the log. p_expected_heartbeats
-- is a JSON array of [agent, count] pairs. The chunk goes into user variables for the reason that muster_spool gives.
CREATE PROCEDURE muster_append(
  p_registry BIGINT, p_agent BIGINT, p_epoch BIGINT, p_base BIGINT, p_base_batch BIGINT, p_batch BIGINT,
  p_spooled BIGINT, p_floor BIGINT, p_reservation_ms BIGINT, p_expected_heartbeats MEDIUMTEXT CHARACTER SET utf8mb4,
  p_breaking_mask BIGINT, p_breaks LONGBLOB, p_events INT, p_event_mask BIGINT, p_bytes INT,
  p_key_range VARBINARY(255), p_entries MEDIUMBLOB, p_vals MEDIUMBLOB, p_max_bytes BIGINT) SQL SECURITY INVOKER
BEGIN
  DECLARE v_unused INT DEFAULT LENGTH(@muster_entries := p_entries) + LENGTH(@muster_vals := p_vals);
  DECLARE v_head, v_head_batch, v_first, v_reserved_from_ms, v_reserved_until_ms BIGINT;
  DECLARE v_reserved_for, v_oldest, v_now, v_other BIGINT;
  DECLARE v_outcome, v_index INT DEFAULT 0;
  DECLARE v_current, v_conflict BOOL DEFAULT FALSE;
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN
    ROLLBACK;
    DO RELEASE_LOCK(CONCAT('muster commit ', p_batch));
    RESIGNAL;
  END;
  CALL muster_require_inspected();
  START TRANSACTION;
  attempt: BEGIN
    DECLARE EXIT HANDLER FOR @lock_errors@ BEGIN ROLLBACK; SET v_outcome = @busy@; END;
    SELECT reserved_for, reserved_from_ms, reserved_until_ms
    INTO v_reserved_for, v_reserved_from_ms, v_reserved_until_ms
    FROM muster_counter WHERE registry = p_registry FOR UPDATE;
    SELECT last_revision, batch, GREATEST(last_revision, p_floor) + 1, epoch = p_epoch, oldest,
           FLOOR(UNIX_TIMESTAMP(NOW(3)) * 1000)
    INTO v_head, v_head_batch, v_first, v_current, v_oldest, v_now
    FROM muster_checkpoint c LEFT JOIN muster_agent a ON a.registry = p_registry AND agent = p_agent
    JOIN muster_log l FORCE INDEX (PRIMARY) ON l.registry = p_registry
    WHERE c.registry = p_registry ORDER BY last_revision DESC LIMIT 1;
    IF v_current AND p_spooled > 0 THEN
      SELECT SUM(events) = p_spooled AND MAX(place + events) = p_spooled INTO v_current FROM muster_spool
      WHERE registry = p_registry AND agent = p_agent AND batch = p_batch AND place < p_spooled FOR UPDATE;
    END IF;
    SET v_outcome = IF(v_reserved_for <> p_agent AND v_now >= v_reserved_from_ms AND v_now < v_reserved_until_ms,
                       @busy@, IF(v_current, @committed@, @fenced@));
    IF v_outcome <> @committed@ THEN
      ROLLBACK;
      LEAVE attempt;
    END IF;

    IF v_head <> p_base OR v_head_batch <> p_base_batch THEN
      CALL muster_conflicts(p_registry, p_base, p_base_batch, p_breaking_mask, p_breaks, v_conflict);
    END IF;
    WHILE v_index < JSON_LENGTH(p_expected_heartbeats) AND NOT v_conflict DO
      SET v_other = JSON_EXTRACT(p_expected_heartbeats, CONCAT('$[', v_index, '][0]'));
      SELECT COALESCE(MAX(heartbeat_count), 0)
             <> CAST(JSON_EXTRACT(p_expected_heartbeats, CONCAT('$[', v_index, '][1]')) AS SIGNED)
      INTO v_conflict FROM muster_agent WHERE registry = p_registry AND agent = v_other FOR UPDATE;
      UPDATE muster_agent SET writes = writes + 1 WHERE registry = p_registry AND agent = v_other AND NOT v_conflict;
      SET v_index = v_index + 1;
    END WHILE;
    IF v_conflict IS NOT FALSE THEN
      UPDATE muster_counter
      SET reserved_for = p_agent, reserved_from_ms = v_now, reserved_until_ms = v_now + p_reservation_ms
      WHERE registry = p_registry;
      SET v_outcome = @conflict@;
      COMMIT;
      LEAVE attempt;
    END IF;

    IF p_spooled > 0 THEN
      INSERT INTO muster_log
      SELECT registry, v_first + place + events - 1, events, batch, v_now, event_mask, bytes, '', '', key_range, body
      FROM muster_spool WHERE registry = p_registry AND agent = p_agent AND batch = p_batch AND place < p_spooled;
      DELETE FROM muster_spool
      WHERE registry = p_registry AND agent = p_agent AND batch = p_batch AND place < p_spooled;
    END IF;
    IF p_events > 0 THEN
      INSERT INTO muster_log VALUES (p_registry, v_first + p_spooled + p_events - 1, p_events, p_batch, v_now,
                                     p_event_mask, p_bytes, @muster_entries, @muster_vals, p_key_range, NULL);
    END IF;
    IF v_reserved_until_ms <> 0 OR @muster_cluster THEN
      UPDATE muster_counter SET reserved_until_ms = 0, writes = writes + 1 WHERE registry = p_registry;
    END IF;
    -- muster_await_durable says what the named locks are for.
    IF IF(@muster_shows_early, GET_LOCK(CONCAT('muster commit ', p_batch), 1), TRUE) THEN
      COMMIT;
    ELSE
      ROLLBACK;
      SET v_outcome = @busy@;
    END IF;
  END;
  IF @muster_semi_sync THEN
    CALL muster_require_replicated(p_registry, p_agent);
    IF v_outcome = @committed@ THEN
      DO GET_LOCK(CONCAT('muster replicated ', p_batch), 0),
         RELEASE_LOCK(CONCAT('muster replicated ', COALESCE(@muster_replicated, 0))), @muster_replicated := p_batch;
    END IF;
  END IF;
  IF @muster_shows_early THEN
    DO RELEASE_LOCK(CONCAT('muster commit ', p_batch));
  END IF;

  SELECT v_outcome, IF(v_outcome = @committed@, v_first, 0), IF(v_outcome = @committed@, v_now, 0);
  IF v_outcome <> @committed@ THEN
    CALL muster_read(p_registry, p_agent, p_base, @page_rows@, p_max_bytes, 0);
  ELSEIF v_head <> p_base THEN
    CALL muster_page(p_registry, p_agent, p_base, v_head, @page_rows@, p_max_bytes);
  ELSE
    SELECT v_first + p_spooled + p_events - 1, v_oldest, p_base_batch, v_now, p_base;
  END IF;
  IF v_outcome = @committed@ AND p_spooled > 0 THEN
    CALL muster_drop_spool(p_registry, p_agent, 0);
  END IF;
END//
