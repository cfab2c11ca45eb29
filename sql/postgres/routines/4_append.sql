-- Appending. agent/core/model/append_rule.h has the same rule in C++.

-- Whether the log lacks the base, or has an event after it that breaks a dependency. A dependency on a key is written
-- as the end of a header is: the kind, and then the key.
CREATE OR REPLACE FUNCTION muster_conflicts(p_registry bigint, p_base bigint, p_base_batch bigint, p_existences bytea[],
                                            p_records bytea[], p_prefixes bytea[], p_owners bigint[])
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN p_base < (SELECT oldest FROM muster_checkpoint WHERE registry = p_registry) OR p_base > 0 AND (
    SELECT first_revision <= p_base AND batch = p_base_batch FROM muster_log
    WHERE registry = p_registry AND last_revision >= p_base ORDER BY last_revision LIMIT 1) IS NOT TRUE
  OR EXISTS (
    SELECT FROM (SELECT unnest(headers[greatest(p_base - first_revision + 2, 1):]) AS header FROM muster_log
                 WHERE registry = p_registry AND last_revision > p_base) events
    LEFT JOIN (SELECT DISTINCT length(prefix) AS size FROM unnest(p_prefixes) prefix) prefix_sizes ON true
    WHERE get_byte(header, @header.action@) <> @update@
          AND substr(header, 1 + @header.kind@) IN (SELECT unnest(p_existences))
       OR substr(header, 1 + @header.kind@) IN (SELECT unnest(p_records))
       OR substr(header, 1 + @header.kind@, size) IN (SELECT unnest(p_prefixes))
       OR substr(header, 1 + @header.owner@, 8) IN (SELECT int8send(unnest(p_owners))));
END $$;

-- Replies with the outcome, the first revision, the time of the commit, and a page of the log.
CREATE OR REPLACE PROCEDURE muster_append(
  p_registry bigint, p_agent bigint, p_epoch bigint, p_base bigint, p_base_batch bigint, p_batch bigint,
  p_spooled bigint, p_floor bigint, p_reservation_ms bigint, p_expected_agents bigint[], p_expected_counts bigint[],
  p_existences bytea[], p_records bytea[], p_prefixes bytea[], p_owners bigint[], p_headers bytea[], p_bodies bytea,
  INOUT reply bytea DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
  counter record;
  outcome integer := @busy@;
  conflict boolean;
  now_ms bigint;
  oldest bigint;
  first bigint;
  last bigint;
  ignored text;
BEGIN
  CALL @schema@.muster_begin(true);
  ignored := set_config('lock_timeout', '@busy_after_ms@ms', true);
  <<attempt>>
  BEGIN
    -- Queue on an advisory lock first, because PostgreSQL wakes all of a row's waiters at each commit.
    ignored := pg_advisory_xact_lock(p_registry);
    SELECT * INTO STRICT counter FROM muster_counter WHERE registry = p_registry FOR NO KEY UPDATE;
    now_ms := muster_now_ms();
    EXIT attempt WHEN counter.reserved_for <> p_agent AND now_ms >= counter.reserved_from_ms
                      AND now_ms < counter.reserved_until_ms;

    outcome := @fenced@;
    SELECT c.oldest INTO oldest FROM muster_agent a, muster_checkpoint c
    WHERE a.registry = p_registry AND a.agent = p_agent AND a.epoch = p_epoch AND c.registry = p_registry;
    IF FOUND AND p_spooled > 0 THEN
      -- While the agent's row is locked, nobody can drop its spool between the count and the copy.
      PERFORM FROM muster_agent WHERE registry = p_registry AND agent = p_agent FOR UPDATE;
      PERFORM FROM muster_spool
      WHERE registry = p_registry AND agent = p_agent AND batch = p_batch AND place < p_spooled
      HAVING sum(changes) = p_spooled AND max(place + changes) = p_spooled;
    END IF;
    EXIT attempt WHEN NOT FOUND;

    outcome := @conflict@;
    conflict := (counter.head <> p_base OR counter.head_batch <> p_base_batch)
      AND muster_conflicts(p_registry, p_base, p_base_batch, p_existences, p_records, p_prefixes, p_owners);
    FOR i IN 1 .. cardinality(p_expected_agents) LOOP
      conflict := conflict OR p_expected_counts[i] <> coalesce((
        SELECT heartbeat_count FROM muster_agent WHERE registry = p_registry AND agent = p_expected_agents[i]
        FOR UPDATE), 0);
    END LOOP;
    IF conflict THEN
      UPDATE muster_counter
      SET reserved_for = p_agent, reserved_from_ms = now_ms, reserved_until_ms = now_ms + p_reservation_ms
      WHERE registry = p_registry;
      EXIT attempt;
    END IF;

    outcome := @committed@;
    first := greatest(counter.head, p_floor) + 1;
    last := first + p_spooled + cardinality(p_headers) - 1;
    IF p_spooled > 0 THEN
      INSERT INTO muster_log SELECT registry, first + place, first + place + changes - 1, batch, now_ms, headers, bodies
      FROM muster_spool WHERE registry = p_registry AND agent = p_agent AND batch = p_batch AND place < p_spooled;
    END IF;
    INSERT INTO muster_log
    SELECT p_registry, first + p_spooled, last, p_batch, now_ms, p_headers, p_bodies WHERE cardinality(p_headers) > 0;
    UPDATE muster_counter SET head = last, head_batch = p_batch, needs_flush = head <> p_base, reserved_until_ms = 0
    WHERE registry = p_registry;
  EXCEPTION WHEN lock_not_available THEN
    outcome := @busy@;
  END;

  IF outcome <> @committed@ THEN
    ignored := set_config('synchronous_commit', 'off', true);
    COMMIT;
    CALL @schema@.muster_read(p_registry, p_agent, p_epoch, p_base, 0, reply);
    reply := record_send(ROW(outcome, 0, 0, reply));
    RETURN;
  ELSIF counter.head = p_base THEN
    COMMIT;
    reply := record_send(ROW(last, oldest, p_base_batch, now_ms, p_base, NULL::bytea[], @schema@.muster_durability()));
  ELSE
    -- Other agents are writing too, so release the counter row before waiting for the disk.
    ignored := set_config('synchronous_commit', 'off', true);
    COMMIT;
    reply := record_send(@schema@.muster_page(p_registry, p_base, counter.head));
    CALL @schema@.muster_flush(p_registry, p_agent);
  END IF;
  reply := record_send(ROW(outcome, first, now_ms, reply));

  -- Looking for listeners only after the commit finds every agent that began to listen too early to see it.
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
