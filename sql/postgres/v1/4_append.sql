-- Appending: what a commit must check, and the commit itself.

-- Waits in line for the counter row. Waiting on the row itself would wake every waiter at each commit.
CREATE FUNCTION muster_queue(p_registry bigint) RETURNS boolean LANGUAGE plpgsql SET lock_timeout = '500ms' AS $$
BEGIN
  RETURN pg_advisory_xact_lock(p_registry) IS NOT NULL;
EXCEPTION WHEN lock_not_available THEN
  RETURN false;
END $$;

-- Whether the log lacks the base, or has an event after it that breaks a dependency. Those are written as in a head: a
-- kind and a key, or an owner.
CREATE FUNCTION muster_conflicts(p_registry bigint, p_base bigint, p_base_batch bigint, p_oldest bigint,
                                 p_existences bytea[], p_records bytea[], p_prefixes bytea[], p_owners bytea[])
RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_indexscan = on SET jit = off AS $$
BEGIN
  IF p_base < p_oldest OR p_base > 0 AND (
    SELECT first_revision <= p_base AND batch = p_base_batch FROM muster_log
    WHERE registry = p_registry AND last_revision >= p_base ORDER BY last_revision LIMIT 1) IS NOT TRUE
  OR EXISTS (
    SELECT FROM (SELECT unnest(heads[greatest(p_base - first_revision + 2, 1):]) AS head FROM muster_log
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
    SELECT FROM (SELECT unnest(heads[greatest(p_base - first_revision + 2, 1):]) AS head FROM muster_log
                 WHERE registry = p_registry AND last_revision > p_base) events,
                (SELECT DISTINCT length(prefix) AS size FROM unnest(p_prefixes) prefix) sizes
    WHERE (substr(head, 31, size) IN (SELECT unnest(p_prefixes))) IS TRUE);
END $$;

-- The outcome that a spool or the silences of a reap call for, if any. It locks the agents' rows that it goes by.
CREATE FUNCTION muster_refusal(p_registry bigint, p_agent bigint, p_batch bigint, p_spooled bigint,
                               p_silent_agents bigint[], p_silent_beats bigint[]) RETURNS integer
LANGUAGE plpgsql SET search_path FROM CURRENT SET lock_timeout = '500ms' AS $$
BEGIN
  IF p_spooled > 0 THEN
    -- With the agent's row locked, nobody can drop its spool between the count and the copy.
    PERFORM FROM muster_agent WHERE registry = p_registry AND agent = p_agent FOR UPDATE;
    PERFORM FROM muster_spool WHERE registry = p_registry AND agent = p_agent AND batch = p_batch AND place < p_spooled
    HAVING sum(changes) = p_spooled AND max(place + changes) = p_spooled;
    IF NOT FOUND THEN
      RETURN 4;
    END IF;
  END IF;
  FOR i IN 1 .. coalesce(cardinality(p_silent_agents), 0) LOOP
    IF p_silent_beats[i] <> coalesce(
      (SELECT beat FROM muster_agent WHERE registry = p_registry AND agent = p_silent_agents[i] FOR UPDATE), 0) THEN
      RETURN 2;
    END IF;
  END LOOP;
  RETURN NULL;
EXCEPTION WHEN lock_not_available THEN
  RETURN 3;
END $$;

-- `outcome` is 1 for committed, 2 for conflict, 3 for busy and 4 for fenced. Each statement and each call takes a good
-- part of a small commit's time, so one that meets no other agent makes as few as it can.
CREATE PROCEDURE muster_append(
  p_registry bigint, p_agent bigint, p_epoch bigint, p_base bigint, p_base_batch bigint, p_batch bigint,
  p_spooled bigint, p_floor bigint, p_turn_ms bigint, p_silent_agents bigint[], p_silent_beats bigint[],
  p_existences bytea[], p_records bytea[], p_prefixes bytea[], p_owners bytea[], p_heads bytea[], p_bodies bytea,
  INOUT reply bytea DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
  seen record;
  outcome integer;
  first bigint;
  last bigint;
  ignored text;
BEGIN
  IF current_setting('transaction_isolation') <> 'read committed' OR current_setting('lock_timeout') <> '2s'
     OR current_setting('synchronous_commit') IN ('off', 'local') THEN
    CALL @schema@.muster_begin(true);
  END IF;
  -- muster_join queues too, so the epoch cannot change between this statement's snapshot and its lock.
  IF pg_try_advisory_xact_lock(p_registry) OR @schema@.muster_queue(p_registry) THEN
    SELECT n.*, @schema@.muster_now_ms() AS now_ms, head <> p_base OR head_batch <> p_base_batch AS behind,
           (SELECT oldest FROM @schema@.muster_checkpoint WHERE registry = p_registry),
           (SELECT epoch FROM @schema@.muster_agent WHERE registry = p_registry AND agent = p_agent)
    INTO seen FROM @schema@.muster_counter n WHERE registry = p_registry FOR NO KEY UPDATE SKIP LOCKED;
  END IF;

  IF NOT FOUND THEN
    outcome := 3;
  ELSIF seen.turn_agent <> p_agent AND seen.now_ms >= seen.turn_from_ms AND seen.now_ms < seen.turn_until_ms THEN
    outcome := 3;
  ELSIF seen.epoch IS DISTINCT FROM p_epoch THEN
    outcome := 4;
  ELSIF seen.behind OR p_spooled > 0 OR p_silent_agents IS NOT NULL THEN
    IF p_spooled > 0 OR p_silent_agents IS NOT NULL THEN
      outcome := @schema@.muster_refusal(p_registry, p_agent, p_batch, p_spooled, p_silent_agents, p_silent_beats);
    END IF;
    IF outcome IS NULL AND seen.behind AND @schema@.muster_conflicts(
      p_registry, p_base, p_base_batch, seen.oldest, p_existences, p_records, p_prefixes, p_owners) THEN
      outcome := 2;
    END IF;
  END IF;
  IF outcome IS NOT NULL THEN
    IF outcome = 2 THEN
      UPDATE @schema@.muster_counter
      SET turn_agent = p_agent, turn_from_ms = seen.now_ms, turn_until_ms = seen.now_ms + p_turn_ms
      WHERE registry = p_registry;
    END IF;
    ignored := set_config('synchronous_commit', 'off', true);
    COMMIT;
    CALL @schema@.muster_read(p_registry, p_agent, p_base, reply);
    reply := record_send(ROW(outcome, 0, 0, reply));
    RETURN;
  END IF;

  first := greatest(seen.head, p_floor) + 1;
  last := first + p_spooled + coalesce(cardinality(p_heads), 0) - 1;
  IF p_spooled > 0 THEN
    INSERT INTO @schema@.muster_log
    SELECT registry, first + place, first + place + changes - 1, batch, seen.now_ms, heads, bodies
    FROM @schema@.muster_spool WHERE registry = p_registry AND agent = p_agent AND batch = p_batch AND place < p_spooled;
  END IF;
  INSERT INTO @schema@.muster_log
  SELECT p_registry, first + p_spooled, last, p_batch, seen.now_ms, p_heads, p_bodies WHERE p_heads IS NOT NULL;
  UPDATE @schema@.muster_counter SET head = last, head_batch = p_batch, lazy = seen.behind, turn_until_ms = 0
  WHERE registry = p_registry;
  IF seen.behind THEN
    ignored := set_config('synchronous_commit', 'off', true);
    COMMIT;
    reply := record_send(@schema@.muster_tail(p_registry, p_base, seen.head));
    CALL @schema@.muster_flush(p_registry, p_agent);
  ELSE
    COMMIT;
    reply := record_send(ROW(last, seen.oldest, p_base_batch, seen.now_ms, p_base, NULL::bytea[]));
  END IF;
  reply := record_send(ROW(1, first, seen.now_ms, reply));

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
