-- Appending. agent/core/model/append_rule.h has the same rule in C++.

CREATE OR REPLACE FUNCTION muster_headers_after(p_registry bigint, p_after bigint) RETURNS SETOF bytea
LANGUAGE sql STABLE AS $$
  SELECT unnest(headers[greatest(p_after - first_revision + 2, 1):]) FROM muster_chunk
  WHERE registry = p_registry AND last_revision > p_after
$$;

-- Whether an event after p_after breaks a dependency. A dependency on a key is written as the end of a header is: the
-- kind, and then the key. Most batches need only the first query.
CREATE OR REPLACE FUNCTION muster_breaks(p_registry bigint, p_after bigint, p_existences bytea[], p_records bytea[],
                                         p_prefixes bytea[], p_owners bigint[])
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF cardinality(p_existences) + cardinality(p_records) > 0 THEN
    PERFORM FROM muster_headers_after(p_registry, p_after) header
    WHERE get_byte(header, @header.action@) <> @update@
          AND substr(header, 1 + @header.kind@) IN (SELECT unnest(p_existences))
       OR substr(header, 1 + @header.kind@) IN (SELECT unnest(p_records))
    LIMIT 1;
  END IF;
  IF NOT FOUND AND cardinality(p_prefixes) + cardinality(p_owners) > 0 THEN
    PERFORM FROM muster_headers_after(p_registry, p_after) header
    LEFT JOIN (SELECT DISTINCT length(prefix) AS size FROM unnest(p_prefixes) prefix) prefix_sizes ON true
    WHERE substr(header, 1 + @header.kind@, size) IN (SELECT unnest(p_prefixes))
       OR substr(header, 1 + @header.owner@, 8) IN (SELECT int8send(unnest(p_owners)))
    LIMIT 1;
  END IF;
  RETURN FOUND;
END $$;

-- Whether the log has the base. Revision 0 has no entry, and is there until the log is first pruned.
CREATE OR REPLACE FUNCTION muster_has_base(p_registry bigint, p_base bigint, p_base_batch bigint) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF p_base = 0 THEN
    PERFORM FROM muster_checkpoint_of(p_registry) WHERE oldest = 0;
  ELSE
    PERFORM FROM muster_chunk_at(p_registry, p_base) WHERE first_revision <= p_base AND batch = p_base_batch;
  END IF;
  RETURN FOUND;
END $$;

-- Takes the lock that lets a transaction append, and locks these agents' heartbeats. It gives false if that takes long.
-- The lock is advisory, because PostgreSQL wakes all of a row's waiters at each commit.
CREATE OR REPLACE FUNCTION muster_lock_log(p_registry bigint, p_agents bigint[]) RETURNS boolean
LANGUAGE plpgsql SET lock_timeout = '@busy_after_ms@ms' AS $$
DECLARE
  ignored text;
BEGIN
  ignored := pg_advisory_xact_lock(p_registry);
  FOR i IN 1 .. cardinality(p_agents) LOOP
    PERFORM FROM muster_last_heartbeat WHERE registry = p_registry AND agent = p_agents[i]
    ORDER BY generation DESC LIMIT 1 FOR UPDATE;
  END LOOP;
  RETURN true;
EXCEPTION WHEN lock_not_available THEN
  RETURN false;
END $$;

-- Writes a batch's chunks after the given totals. The spooled ones stay where they are, and the log points to them.
-- An agent knows by this function's name in an error that nothing was committed.
CREATE OR REPLACE FUNCTION muster_write_batch(
  p_registry bigint, p_agent bigint, p_batch bigint, p_first bigint, p_now_ms bigint, p_total_events bigint,
  p_total_bytes bigint, p_contended boolean, p_spooled bigint, p_headers bytea[], p_bodies bytea)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  size integer := muster_space(pg_column_size(p_headers) + length(p_bodies));
BEGIN
  IF p_spooled > 0 THEN
    WITH spooled AS (
      DELETE FROM muster_spool WHERE registry = p_registry AND agent = p_agent AND place < p_spooled RETURNING *
    ), written AS (
      INSERT INTO muster_log (registry, first_revision, last_revision, batch, time_ms, piece, bytes, total_events,
                              total_bytes, contended)
      SELECT registry, p_first + place, p_first + place + changes - 1, batch, p_now_ms, piece, bytes,
             p_total_events + place + changes, p_total_bytes + sum(bytes) OVER (ORDER BY place), p_contended
      FROM spooled RETURNING total_bytes
    ) SELECT max(total_bytes) INTO p_total_bytes FROM written;
  END IF;
  IF cardinality(p_headers) > 0 THEN
    INSERT INTO muster_log (registry, first_revision, last_revision, batch, time_ms, headers, bodies, bytes,
                            total_events, total_bytes, contended)
    VALUES (p_registry, p_first + p_spooled, p_first + p_spooled + cardinality(p_headers) - 1, p_batch, p_now_ms,
            p_headers, p_bodies, size, p_total_events + p_spooled + cardinality(p_headers), p_total_bytes + size,
            p_contended);
  END IF;
END $$;

-- Replies with the outcome, the first revision, the time of the commit, and a page of the log.
CREATE OR REPLACE PROCEDURE muster_append(
  p_registry bigint, p_agent bigint, p_epoch bigint, p_server timestamptz, p_base bigint, p_base_batch bigint,
  p_batch bigint, p_spooled bigint, p_floor bigint, p_reservation_ms bigint, p_page_bytes bigint,
  p_expected_agents bigint[], p_expected_counts bigint[], p_existences bytea[], p_records bytea[], p_prefixes bytea[],
  p_owners bigint[], p_headers bytea[], p_bodies bytea, p_stems bytea[], p_has_deletes bigint,
  INOUT reply bytea DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
  state record;
  outcome integer := @busy@;
  checked bigint := p_base;
  conflict boolean := false;
  now_ms bigint;
  first bigint;
  last bigint;
  ignored text;
BEGIN
  IF NOT @schema@.muster_try_begin(p_registry, p_agent, p_server) THEN
    CALL @schema@.muster_begin(p_registry, p_agent, p_server, true);
  END IF;
  <<attempt>>
  BEGIN
    LOOP
      EXIT attempt WHEN NOT (cardinality(p_expected_agents) = 0 AND pg_try_advisory_xact_lock(p_registry)
                             OR muster_lock_log(p_registry, p_expected_agents));
      SELECT coalesce(h.last_revision, 0) AS head, coalesce(h.batch, 0) AS batch, coalesce(h.total_events, 0) AS events,
             coalesce(h.total_bytes, 0) AS bytes, c.oldest,
             (SELECT epoch FROM muster_agent WHERE registry = p_registry AND agent = p_agent),
             (SELECT int8range(reserved_from_ms, reserved_until_ms) FROM muster_reservation
              WHERE registry = p_registry AND head = coalesce(h.last_revision, 0) AND agent <> p_agent) AS reserved
      INTO STRICT state FROM muster_checkpoint_of(p_registry) c LEFT JOIN muster_head_of(p_registry) h ON true;
      EXIT WHEN conflict OR state.head - checked <= @page_rows@;
      -- So much has happened since the base that the others must not wait while it is checked.
      ignored := set_config('synchronous_commit', 'off', true);
      COMMIT;
      CALL @schema@.muster_begin(p_registry, p_agent, p_server, true);
      conflict := muster_breaks(p_registry, checked, p_existences, p_records, p_prefixes, p_owners);
      checked := state.head;
    END LOOP;
    now_ms := muster_now_ms();
    EXIT attempt WHEN state.reserved @> now_ms;

    outcome := @fenced@;
    EXIT attempt WHEN state.epoch IS DISTINCT FROM p_epoch;
    IF p_spooled > 0 THEN
      -- While the agent's row is locked, nobody can drop its spool.
      PERFORM FROM muster_agent WHERE registry = p_registry AND agent = p_agent FOR UPDATE;
      PERFORM FROM muster_spool
      WHERE registry = p_registry AND agent = p_agent AND batch = p_batch AND place < p_spooled
      HAVING sum(changes) = p_spooled AND max(place + changes) = p_spooled;
      EXIT attempt WHEN NOT FOUND;
    END IF;

    outcome := @conflict@;
    IF state.head <> p_base OR state.batch <> p_base_batch THEN
      -- The base is looked for last, which shows that no event had been pruned before it could be checked.
      conflict := conflict OR p_base < state.oldest
                  OR muster_breaks(p_registry, checked, p_existences, p_records, p_prefixes, p_owners);
      conflict := conflict OR NOT muster_has_base(p_registry, p_base, p_base_batch);
    END IF;
    FOR i IN 1 .. cardinality(p_expected_agents) LOOP
      conflict := conflict OR p_expected_counts[i] <> coalesce((
        SELECT heartbeat_count FROM muster_heartbeat_of(p_registry, p_expected_agents[i])), 0);
    END LOOP;
    IF conflict THEN
      INSERT INTO muster_reservation VALUES (p_registry, state.head, p_agent, now_ms, now_ms + p_reservation_ms)
      ON CONFLICT (registry, head) DO UPDATE
      SET agent = p_agent, reserved_from_ms = now_ms, reserved_until_ms = excluded.reserved_until_ms;
      EXIT attempt;
    END IF;

    outcome := @committed@;
    first := greatest(state.head, p_floor) + 1;
    last := first + p_spooled + cardinality(p_headers) - 1;
    ignored := muster_write_batch(p_registry, p_agent, p_batch, first, now_ms, state.events, state.bytes,
                                  state.head <> p_base, p_spooled, p_headers, p_bodies);
  END;

  IF outcome <> @committed@ THEN
    ignored := set_config('synchronous_commit', 'off', true);
    COMMIT;
    CALL @schema@.muster_read(p_registry, p_agent, p_epoch, p_server, p_base, 0, @page_rows@, p_page_bytes, reply);
    reply := record_send(ROW(outcome, 0, 0, reply));
    RETURN;
  ELSIF state.head <> p_base THEN
    -- Other agents are writing too, so release the log before waiting for the disk. The second commit flushes the
    -- first, and tells later readers that they need not: see muster_flush.
    ignored := set_config('synchronous_commit', 'off', true);
    COMMIT;
    IF NOT @schema@.muster_try_begin(p_registry, p_agent, p_server) THEN
      CALL @schema@.muster_begin(p_registry, p_agent, p_server, true);
    END IF;
    INSERT INTO muster_flushed VALUES (p_registry, last);
  END IF;
  COMMIT;

  -- Looking for interests only after the commit finds every one that was declared too early for its agent to see it.
  -- One look at the index often shows that no other agent has any near the stems, at a fraction of the search's cost.
  PERFORM FROM @schema@.muster_interest
  WHERE name BETWEEN substr(p_stems[1], 1, 1) AND p_stems[cardinality(p_stems)] || decode('ff', 'hex')
    AND registry + 0 = p_registry AND agent <> p_agent AND (p_has_deletes = 1 OR NOT only_deletes)
  ORDER BY name LIMIT 1;
  IF FOUND AND @schema@.muster_wake(p_registry, p_agent, p_server, p_stems, p_has_deletes = 1, p_spooled, p_headers)
  THEN
    -- A NOTIFY holds a lock on the whole server through its commit, so that commit must not wait for the disk.
    ignored := set_config('synchronous_commit', 'off', true);
    COMMIT;
  END IF;
  IF state.head = p_base THEN
    reply := record_send(ROW(last, state.oldest, p_base_batch, now_ms, p_base, NULL::bytea[],
                             @schema@.muster_durability()));
  ELSE
    reply := record_send(@schema@.muster_page(p_registry, p_server, p_base, state.head, @page_rows@, p_page_bytes));
  END IF;
  reply := record_send(ROW(outcome, first, now_ms, reply));
  COMMIT;
END $$;
