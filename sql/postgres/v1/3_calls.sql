-- What an agent calls; agent/core/calls.h says what each must do.
--
-- A call that writes is a procedure, which commits before it replies, so no lock waits on the agent. Nothing relies on
-- a setting of the session, which a pooler would not keep. A procedure cannot have settings of its own either, so it
-- qualifies names and leaves large tables to functions. Their plans are made once, perhaps on empty tables, so they
-- forbid the scans that only suit those, and JIT, which a forbidden scan's cost would set off.

CREATE FUNCTION muster_now_ms() RETURNS bigint LANGUAGE sql
AS $$ SELECT (date_part('epoch', clock_timestamp()) * 1000)::bigint $$;

-- Starts a transaction that does not depend on the server's defaults.
CREATE PROCEDURE muster_begin(p_durable boolean, p_lock_timeout text) LANGUAGE plpgsql AS $$
DECLARE
  ignored text;
BEGIN
  IF current_setting('transaction_isolation') <> 'read committed' THEN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
  END IF;
  ignored := set_config('lock_timeout', p_lock_timeout, true);
  IF NOT p_durable THEN
    ignored := set_config('synchronous_commit', 'off', true);
  ELSIF current_setting('synchronous_commit') IN ('off', 'local') THEN
    ignored := set_config('synchronous_commit', 'on', true);
  END IF;
END $$;

-- The tail of the log. `page` has the first of the chunks with events after p_after and up to `goal`, which is p_goal
-- or else the head. Being STABLE, it sees one snapshot.
CREATE FUNCTION muster_read(p_registry bigint, p_after bigint, p_goal bigint, OUT head bigint, OUT oldest bigint,
                            OUT anchor bigint, OUT now_ms bigint, OUT goal bigint, OUT page bytea[])
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_indexscan = on SET jit = off AS $$
DECLARE
  chunk record;
  events bigint;
  bytes bigint;
BEGIN
  SELECT n.head, c.oldest, n.head_batch, muster_now_ms(), least(n.head, p_goal) INTO head, oldest, anchor, now_ms, goal
  FROM muster_counter n, muster_checkpoint c
  WHERE n.registry = p_registry AND c.registry = p_registry AND current_setting('transaction_read_only') = 'off';
  IF head = p_after THEN
    RETURN;
  ELSIF NOT FOUND THEN
    RAISE 'the server has turned read-only, or has lost the namespace';
  END IF;

  anchor := 0;
  events := 0;
  bytes := 0;
  FOR chunk IN SELECT * FROM muster_log WHERE registry = p_registry AND last_revision >= greatest(p_after, oldest)
               ORDER BY last_revision LOOP
    IF p_after >= greatest(chunk.first_revision, oldest) THEN
      anchor := chunk.batch;
    END IF;
    CONTINUE WHEN chunk.last_revision = p_after;
    EXIT WHEN chunk.last_revision > goal;
    page := page || record_send(ROW(chunk.first_revision, chunk.batch, chunk.time_ms, chunk.kinds, chunk.actions,
                                    chunk.ends, chunk.owners, chunk.keys, chunk.vals, chunk.details, chunk.authors));
    events := events + chunk.last_revision - greatest(chunk.first_revision - 1, p_after);
    bytes := bytes + length(page[cardinality(page)]);
    EXIT WHEN events >= 10000 OR bytes >= 4194304;
  END LOOP;
END $$;

-- A page of the checkpoint, and one record more if there is one.
CREATE FUNCTION muster_scan(p_registry bigint, p_kind smallint, p_key bytea)
RETURNS TABLE (kind smallint, key bytea, value bytea, detail bytea, owner bigint, author bytea, revision bigint,
               time_ms bigint)
LANGUAGE sql STABLE SET search_path FROM CURRENT SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_indexscan = on SET enable_sort = off SET jit = off SET work_mem = '32MB' AS $$
  SELECT kind, key, value, detail, owner, author, revision, time_ms
  FROM (SELECT *, sum(length(key) + length(value) + length(detail))
                  OVER (ORDER BY kind, key ROWS BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING) AS bytes
        FROM muster_record WHERE registry = p_registry AND (registry, kind, key) > (p_registry, p_kind, p_key)
        ORDER BY kind, key LIMIT 10001) page
  WHERE coalesce(bytes, 0) < 4194304
$$;

CREATE PROCEDURE muster_join(p_namespace bytea, p_new_registry bigint, p_agent bigint, p_epoch bigint, p_beat bigint,
                             p_host bytea, p_pid bigint, p_version bytea, INOUT reply bytea DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
  counter record;
  now_ms bigint;
  current boolean;
BEGIN
  CALL @schema@.muster_begin(true, '2s');
  WITH created AS (INSERT INTO @schema@.muster_counter (registry, namespace) VALUES (p_new_registry, p_namespace)
                   ON CONFLICT DO NOTHING RETURNING registry)
  INSERT INTO @schema@.muster_checkpoint (registry) SELECT registry FROM created;
  SELECT registry, head INTO STRICT counter FROM @schema@.muster_counter WHERE namespace = p_namespace FOR UPDATE;

  now_ms := @schema@.muster_now_ms();
  INSERT INTO @schema@.muster_agent AS a (registry, agent, epoch, beat, host, pid, version, started_ms, beat_ms)
  VALUES (counter.registry, p_agent, p_epoch, p_beat, p_host, p_pid, p_version, now_ms, now_ms)
  ON CONFLICT (registry, agent) DO UPDATE
  SET epoch = greatest(a.epoch, p_epoch), beat = greatest(a.beat, p_beat), host = p_host, pid = p_pid,
      version = p_version, beat_ms = now_ms, listens = a.listens AND a.epoch > p_epoch;
  SELECT record_send(ROW(counter.registry, counter.head, oldest, revision, now_ms)) INTO STRICT reply
  FROM @schema@.muster_checkpoint WHERE registry = counter.registry;
  COMMIT;
  CALL @schema@.muster_drop_spool(counter.registry, p_agent, p_epoch, 0, current);
  COMMIT;
END $$;

-- Starts a transaction that drops an agent's spool from a place on, unless a later connection of its has joined.
CREATE PROCEDURE muster_drop_spool(p_registry bigint, p_agent bigint, p_epoch bigint, p_place bigint,
                                   INOUT current boolean)
LANGUAGE plpgsql AS $$
BEGIN
  CALL @schema@.muster_begin(false, '2s');
  PERFORM FROM @schema@.muster_agent WHERE registry = p_registry AND agent = p_agent AND epoch = p_epoch FOR KEY SHARE;
  current := FOUND;
  DELETE FROM @schema@.muster_spool WHERE registry = p_registry AND agent = p_agent AND place >= p_place AND current;
END $$;

CREATE PROCEDURE muster_spool(p_registry bigint, p_agent bigint, p_epoch bigint, p_batch bigint, p_place bigint,
                              p_kinds smallint[], p_actions smallint[], p_ends boolean[], p_owners bigint[],
                              p_keys bytea[], p_vals bytea[], p_details bytea[], p_authors bytea[])
LANGUAGE plpgsql AS $$
DECLARE
  current boolean;
BEGIN
  CALL @schema@.muster_drop_spool(p_registry, p_agent, p_epoch, p_place, current);
  INSERT INTO @schema@.muster_spool
  SELECT p_registry, p_agent, p_place + a - 1, p_batch, z - a + 1, p_kinds[a:z], p_actions[a:z], p_ends[a:z],
         p_owners[a:z], p_keys[a:z], p_vals[a:z], p_details[a:z], p_authors[a:z]
  FROM generate_series(1, cardinality(p_kinds), 1000) a, least(a + 999, cardinality(p_kinds)) z
  WHERE current;
  COMMIT;
END $$;

-- Says whether the agent wants a NOTIFY after each commit. While none does, commits are spared the cost.
CREATE PROCEDURE muster_listen(p_registry bigint, p_agent bigint, p_listens boolean) LANGUAGE plpgsql AS $$
BEGIN
  CALL @schema@.muster_begin(false, '2s');
  UPDATE @schema@.muster_agent SET listens = p_listens WHERE registry = p_registry AND agent = p_agent;
  COMMIT;
END $$;

CREATE PROCEDURE muster_heartbeat(p_registry bigint, p_agent bigint, p_epoch bigint, p_beat bigint, p_applied bigint,
                                  p_after bigint, p_only bigint, INOUT reply bytea DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
  fenced boolean;
BEGIN
  CALL @schema@.muster_begin(true, '2s');
  UPDATE @schema@.muster_agent SET beat = p_beat, applied = p_applied, beat_ms = @schema@.muster_now_ms()
  WHERE registry = p_registry AND agent = p_agent AND epoch = p_epoch;
  fenced := NOT FOUND;
  COMMIT;
  SELECT record_send(ROW(fenced, @schema@.muster_read(p_registry, p_after, NULL), ARRAY(
    SELECT record_send(ROW(agent, beat, applied, host, pid, version, started_ms, beat_ms))
    FROM @schema@.muster_agent WHERE registry = p_registry AND p_only IN (0, agent) ORDER BY agent))) INTO reply;
END $$;

-- Whether the log lacks the base, or has an event after it that breaks a dependency. p_on is 0 for a key's existence,
-- 1 for its record, 2 for a prefix and 3 for an owner.
CREATE FUNCTION muster_conflicts(p_registry bigint, p_base bigint, p_base_batch bigint, p_on smallint[],
                                 p_kinds smallint[], p_keys bytea[], p_owners bigint[]) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF NOT EXISTS (
    SELECT FROM muster_checkpoint WHERE registry = p_registry AND oldest <= p_base AND (p_base = 0 OR (
      SELECT first_revision <= p_base AND batch = p_base_batch FROM muster_log
      WHERE registry = p_registry AND last_revision >= p_base ORDER BY last_revision LIMIT 1))
  ) THEN
    RETURN true;
  END IF;
  RETURN cardinality(p_on) > 0 AND EXISTS (
    WITH d (what, kind, key, owner) AS (SELECT unnest(p_on), unnest(p_kinds), unnest(p_keys), unnest(p_owners)),
         prefixes AS MATERIALIZED (SELECT kind, key FROM d WHERE what = 2)
    SELECT FROM (SELECT generate_series(first_revision, last_revision) AS revision, unnest(actions) AS action,
                        unnest(kinds) AS kind, unnest(keys) AS key, unnest(owners) AS owner
                 FROM muster_log WHERE registry = p_registry AND last_revision > p_base) e
    WHERE revision > p_base AND (
      (action <> 1 AND (kind, key) IN (SELECT kind, key FROM d WHERE what = 0))
      OR (kind, key) IN (SELECT kind, key FROM d WHERE what = 1)
      OR owner IN (SELECT owner FROM d WHERE what = 3)
      OR EXISTS (SELECT FROM prefixes p WHERE p.kind = e.kind AND substr(e.key, 1, length(p.key)) = p.key)));
END $$;

-- The transaction of muster_append. `outcome` is 1 for committed, 2 for conflict, 3 for busy and 4 for fenced.
CREATE FUNCTION muster_try_append(
  p_registry bigint, p_agent bigint, p_epoch bigint, p_base bigint, p_base_batch bigint, p_batch bigint,
  p_spooled bigint, p_floor bigint, p_turn_ms bigint, p_silent_agents bigint[], p_silent_beats bigint[],
  p_on smallint[], p_on_kinds smallint[], p_on_keys bytea[], p_on_owners bigint[],
  p_kinds smallint[], p_actions smallint[], p_ends boolean[], p_owners bigint[],
  p_keys bytea[], p_vals bytea[], p_details bytea[], p_authors bytea[],
  OUT outcome integer, OUT first bigint, OUT now_ms bigint, OUT old_head bigint, OUT new_head bigint, OUT oldest bigint)
LANGUAGE plpgsql SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_indexscan = on SET jit = off AS $$
DECLARE
  counter record;
  conflict boolean;
  z integer;
BEGIN
  SELECT head, head_batch, turn_agent, turn_from_ms, turn_until_ms INTO STRICT counter
  FROM muster_counter WHERE registry = p_registry FOR NO KEY UPDATE;
  now_ms := muster_now_ms();
  IF counter.turn_agent <> p_agent AND now_ms >= counter.turn_from_ms AND now_ms < counter.turn_until_ms THEN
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

  conflict := counter.head <> p_base OR counter.head_batch <> p_base_batch;
  IF conflict THEN
    conflict := muster_conflicts(p_registry, p_base, p_base_batch, p_on, p_on_kinds, p_on_keys, p_on_owners);
  END IF;
  FOR i IN 1 .. cardinality(p_silent_agents) LOOP
    conflict := conflict OR p_silent_beats[i] <> coalesce(
      (SELECT beat FROM muster_agent WHERE registry = p_registry AND agent = p_silent_agents[i] FOR UPDATE), 0);
  END LOOP;
  IF conflict THEN
    PERFORM set_config('synchronous_commit', 'off', true);
    UPDATE muster_counter SET turn_agent = p_agent, turn_from_ms = now_ms, turn_until_ms = now_ms + p_turn_ms
    WHERE registry = p_registry;
    outcome := 2;
    RETURN;
  END IF;

  old_head := counter.head;
  first := greatest(old_head, p_floor) + 1;
  new_head := first + p_spooled + cardinality(p_kinds) - 1;
  IF p_spooled > 0 THEN
    INSERT INTO muster_log
    SELECT registry, first + place, first + place + changes - 1, batch, now_ms,
           kinds, actions, ends, owners, keys, vals, details, authors
    FROM muster_spool WHERE registry = p_registry AND agent = p_agent AND batch = p_batch AND place < p_spooled;
  END IF;
  FOR a IN 1 .. cardinality(p_kinds) BY 1000 LOOP
    z := least(a + 999, cardinality(p_kinds));
    INSERT INTO muster_log
    VALUES (p_registry, first + p_spooled + a - 1, first + p_spooled + z - 1, p_batch, now_ms, p_kinds[a:z],
            p_actions[a:z], p_ends[a:z], p_owners[a:z], p_keys[a:z], p_vals[a:z], p_details[a:z], p_authors[a:z]);
  END LOOP;
  UPDATE muster_counter SET head = new_head, head_batch = p_batch, turn_until_ms = 0 WHERE registry = p_registry;
  outcome := 1;
EXCEPTION WHEN lock_not_available THEN
  outcome := 3;
  first := NULL;
  old_head := NULL;
END $$;

CREATE PROCEDURE muster_append(
  p_registry bigint, p_agent bigint, p_epoch bigint, p_base bigint, p_base_batch bigint, p_batch bigint,
  p_spooled bigint, p_floor bigint, p_turn_ms bigint, p_silent_agents bigint[], p_silent_beats bigint[],
  p_on smallint[], p_on_kinds smallint[], p_on_keys bytea[], p_on_owners bigint[],
  p_kinds smallint[], p_actions smallint[], p_ends boolean[], p_owners bigint[],
  p_keys bytea[], p_vals bytea[], p_details bytea[], p_authors bytea[], INOUT reply bytea DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
  tried record;
BEGIN
  CALL @schema@.muster_begin(true, '500ms');
  tried := @schema@.muster_try_append(
    p_registry, p_agent, p_epoch, p_base, p_base_batch, p_batch, p_spooled, p_floor, p_turn_ms, p_silent_agents,
    p_silent_beats, p_on, p_on_kinds, p_on_keys, p_on_owners, p_kinds, p_actions, p_ends, p_owners, p_keys, p_vals,
    p_details, p_authors);
  COMMIT;

  IF tried.outcome = 1 THEN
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
  END IF;

  IF tried.old_head = p_base THEN
    reply := record_send(ROW(tried.outcome, tried.first, tried.now_ms,
                             ROW(tried.new_head, tried.oldest, p_base_batch, tried.now_ms, p_base, NULL::bytea[])));
  ELSE
    reply := record_send(ROW(tried.outcome, tried.first, tried.now_ms,
                             @schema@.muster_read(p_registry, p_base, tried.old_head)));
  END IF;
END $$;
