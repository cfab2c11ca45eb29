-- Appending: what a commit must check, and the commit itself.

-- Whether the log lacks the base, or has an event after it that breaks a dependency. Those are written as in a head: a
-- kind and a key, or an owner.
CREATE OR REPLACE FUNCTION muster_conflicts(p_registry bigint, p_base bigint, p_base_batch bigint, p_oldest bigint,
                                 p_existences bytea[], p_records bytea[], p_prefixes bytea[], p_owners bytea[])
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF p_base < p_oldest OR p_base > 0 AND (
    SELECT first_revision <= p_base AND batch = p_base_batch FROM muster_log
    WHERE registry = p_registry AND last_revision >= p_base ORDER BY last_revision LIMIT 1) IS NOT TRUE
  OR EXISTS (
    SELECT FROM (SELECT unnest(headers[greatest(p_base - first_revision + 2, 1):]) AS head FROM muster_log
                 WHERE registry = p_registry AND last_revision > p_base) events
    WHERE get_byte(head, 0) <> 1 AND substr(head, 31) IN (SELECT unnest(p_existences))
       OR p_records IS NOT NULL AND substr(head, 31) IN (SELECT unnest(p_records))
       OR p_owners IS NOT NULL AND substr(head, 3, 8) IN (SELECT unnest(p_owners)))
  THEN
    RETURN true;
  ELSIF p_prefixes IS NULL THEN
    RETURN false;
  END IF;
  RETURN EXISTS (
    SELECT FROM (SELECT unnest(headers[greatest(p_base - first_revision + 2, 1):]) AS head FROM muster_log
                 WHERE registry = p_registry AND last_revision > p_base) events,
                (SELECT DISTINCT length(prefix) AS size FROM unnest(p_prefixes) prefix) sizes
    WHERE (substr(head, 31, size) IN (SELECT unnest(p_prefixes))) IS TRUE);
END $$;

-- The transaction of any append. `outcome` is 1 for committed, 2 for conflict, 3 for busy and 4 for fenced.
CREATE OR REPLACE FUNCTION muster_try_append(
  p_registry bigint, p_agent bigint, p_epoch bigint, p_base bigint, p_base_batch bigint, p_batch bigint,
  p_spooled bigint, p_floor bigint, p_turn_ms bigint, p_silent_agents bigint[], p_silent_beats bigint[],
  p_existences bytea[], p_records bytea[], p_prefixes bytea[], p_owners bytea[], p_heads bytea[], p_bodies bytea,
  OUT outcome integer, OUT first bigint, OUT now_ms bigint, OUT oldest bigint, OUT old_head bigint)
LANGUAGE plpgsql SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan SET lock_timeout = '500ms'
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_indexscan = on SET jit = off AS $$
DECLARE
  counter record;
  conflict boolean;
  last bigint;
  ignored text;
BEGIN
  -- This only makes a line. Waiters for the row itself would all be woken by each commit.
  ignored := pg_advisory_xact_lock(p_registry);
  SELECT * INTO STRICT counter FROM muster_counter WHERE registry = p_registry FOR NO KEY UPDATE;
  now_ms := muster_now_ms();
  IF counter.reserved_for <> p_agent AND now_ms >= counter.reserved_from_ms AND now_ms < counter.reserved_until_ms THEN
    outcome := 3;
    RETURN;
  END IF;

  SELECT c.oldest INTO oldest FROM muster_agent a, muster_checkpoint c
  WHERE a.registry = p_registry AND a.agent = p_agent AND a.epoch = p_epoch AND c.registry = p_registry;
  IF FOUND AND p_spooled > 0 THEN
    -- With the agent's row locked, nobody can drop its spool between the count and the copy.
    PERFORM FROM muster_agent WHERE registry = p_registry AND agent = p_agent FOR UPDATE;
    PERFORM FROM muster_spool WHERE registry = p_registry AND agent = p_agent AND batch = p_batch AND place < p_spooled
    HAVING sum(changes) = p_spooled AND max(place + changes) = p_spooled;
  END IF;
  IF NOT FOUND THEN
    outcome := 4;
    RETURN;
  END IF;

  conflict := (counter.head <> p_base OR counter.head_batch <> p_base_batch)
    AND muster_conflicts(p_registry, p_base, p_base_batch, oldest, p_existences, p_records, p_prefixes, p_owners);
  FOR i IN 1 .. coalesce(cardinality(p_silent_agents), 0) LOOP
    conflict := conflict OR p_silent_beats[i] <> coalesce(
      (SELECT heartbeat_count FROM muster_agent WHERE registry = p_registry AND agent = p_silent_agents[i] FOR UPDATE), 0);
  END LOOP;
  IF conflict THEN
    UPDATE muster_counter
    SET sole_agent = 0, reserved_for = p_agent, reserved_from_ms = now_ms, reserved_until_ms = now_ms + p_turn_ms
    WHERE registry = p_registry;
    outcome := 2;
    RETURN;
  END IF;

  first := greatest(counter.head, p_floor) + 1;
  last := first + p_spooled + coalesce(cardinality(p_heads), 0) - 1;
  IF p_spooled > 0 THEN
    INSERT INTO muster_log
    SELECT registry, first + place, first + place + changes - 1, batch, now_ms, headers, bodies
    FROM muster_spool WHERE registry = p_registry AND agent = p_agent AND batch = p_batch AND place < p_spooled;
  END IF;
  INSERT INTO muster_log
  SELECT p_registry, first + p_spooled, last, p_batch, now_ms, p_heads, p_bodies WHERE p_heads IS NOT NULL;
  UPDATE muster_counter
  SET head = last, head_batch = p_batch, needs_flush = head <> p_base, sole_agent = p_agent, sole_epoch = p_epoch,
      reserved_until_ms = 0
  WHERE registry = p_registry;
  outcome := 1;
  old_head := counter.head;
EXCEPTION WHEN lock_not_available THEN
  outcome := 3;
END $$;

-- Gives the outcome, the first revision, the time, the oldest revision, and the tail unless it is empty.
CREATE OR REPLACE PROCEDURE muster_append(
  p_registry bigint, p_agent bigint, p_epoch bigint, p_base bigint, p_base_batch bigint, p_batch bigint,
  p_spooled bigint, p_floor bigint, p_turn_ms bigint, p_silent_agents bigint[], p_silent_beats bigint[],
  p_existences bytea[], p_records bytea[], p_prefixes bytea[], p_owners bytea[], p_heads bytea[], p_bodies bytea,
  INOUT reply bytea DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
  now_ms bigint;
  oldest bigint;
  tried record;
  ignored text;
BEGIN
  IF current_setting('transaction_isolation') <> 'read committed' OR current_setting('client_min_messages') = 'error'
     OR current_setting('synchronous_commit') IN ('off', 'local') THEN
    CALL @schema@.muster_begin(true);
  END IF;

  -- If nothing has happened since the agent's own last append, there is nothing to check. That spares a tenth of a
  -- small commit's time.
  IF p_spooled = 0 AND p_floor = 0 AND p_silent_agents IS NULL AND pg_try_advisory_xact_lock(p_registry)
     AND set_config('lock_timeout', '250ms', true) IS NOT NULL THEN
    BEGIN
      UPDATE @schema@.muster_counter SET head = head + cardinality(p_heads), head_batch = p_batch, needs_flush = false
      WHERE registry = p_registry AND head = p_base AND head_batch = p_base_batch
        AND sole_agent = p_agent AND sole_epoch = p_epoch
      RETURNING @schema@.muster_now_ms(),
                (SELECT c.oldest FROM @schema@.muster_checkpoint c WHERE registry = p_registry)
      INTO now_ms, oldest;
    EXCEPTION WHEN lock_not_available THEN
      NULL;
    END;
  END IF;

  IF now_ms IS NOT NULL THEN
    INSERT INTO @schema@.muster_log
    VALUES (p_registry, p_base + 1, p_base + cardinality(p_heads), p_batch, now_ms, p_heads, p_bodies);
    COMMIT;
    reply := record_send(ROW(1, p_base + 1, now_ms, oldest, NULL::bytea));
  ELSE
    tried := @schema@.muster_try_append(
      p_registry, p_agent, p_epoch, p_base, p_base_batch, p_batch, p_spooled, p_floor, p_turn_ms, p_silent_agents,
      p_silent_beats, p_existences, p_records, p_prefixes, p_owners, p_heads, p_bodies);
    IF tried.old_head IS DISTINCT FROM p_base THEN
      ignored := set_config('synchronous_commit', 'off', true);
    END IF;
    COMMIT;
    IF tried.outcome <> 1 THEN
      CALL @schema@.muster_read(p_registry, p_agent, p_base, reply);
      reply := record_send(ROW(tried.outcome, 0, 0, 0, reply));
      RETURN;
    ELSIF tried.old_head <> p_base THEN
      reply := record_send(@schema@.muster_tail(p_registry, p_base, tried.old_head));
      CALL @schema@.muster_flush(p_registry, p_agent);
    END IF;
    reply := record_send(ROW(1, tried.first, tried.now_ms, tried.oldest, reply));
  END IF;

  -- Looking only now finds every agent that began to listen too early to see the commit.
  PERFORM FROM @schema@.muster_agent WHERE registry = p_registry AND listens AND agent <> p_agent LIMIT 1;
  IF FOUND THEN
    -- A NOTIFY holds a lock on the whole server through its commit, so that commit must not wait for the disk.
    PERFORM set_config('synchronous_commit', 'off', true), pg_notify('muster_' || p_registry, '');
    COMMIT;
  END IF;
  IF p_spooled > 0 THEN
    DELETE FROM @schema@.muster_spool WHERE registry = p_registry AND agent = p_agent AND batch = p_batch;
    COMMIT;
  END IF;
END $$;
