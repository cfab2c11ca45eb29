-- What an agent calls; agent/core/calls.h says what each must do. An empty array comes as NULL, which costs less.
--
-- A call that writes is a procedure, which commits before it replies, so no lock waits on the agent. Nothing relies on
-- a setting of the session, which a pooler would not keep. A procedure cannot have settings of its own either, so it
-- qualifies names and leaves large tables to functions. Their plans are made once, perhaps on empty tables, so they
-- forbid the scans that only suit those, and JIT, which a forbidden scan's cost would set off.

CREATE OR REPLACE FUNCTION muster_now_ms() RETURNS bigint LANGUAGE sql
AS $$ SELECT (date_part('epoch', clock_timestamp()) * 1000)::bigint $$;

-- Starts a transaction that does not depend on the server's defaults.
CREATE OR REPLACE PROCEDURE muster_begin(p_durable boolean) LANGUAGE plpgsql AS $$
DECLARE
  ignored text;
BEGIN
  IF current_setting('transaction_isolation') <> 'read committed' THEN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
  END IF;
  ignored := set_config('lock_timeout', '2s', true);
  IF NOT p_durable THEN
    ignored := set_config('synchronous_commit', 'off', true);
  ELSIF current_setting('synchronous_commit') IN ('off', 'local') THEN
    ignored := set_config('synchronous_commit', 'on', true);
  END IF;
  -- A warning is the only sign of a commit that has stopped waiting for its standby.
  ignored := set_config('client_min_messages', 'warning', true);
END $$;

-- Commits, and returns once every earlier commit is as durable as that one. Agents that contend for the counter row let
-- go of it before they wait for the disk, so that one flush serves them all. Whoever then reads such a commit does this
-- before replying, so no agent ever learns of something that a crash could take back.
CREATE OR REPLACE PROCEDURE muster_flush(p_registry bigint, p_agent bigint) LANGUAGE plpgsql AS $$
BEGIN
  CALL @schema@.muster_begin(true);
  -- A commit waits only if it has logged something, and a row lock is the least that it can log.
  PERFORM FROM @schema@.muster_agent WHERE registry = p_registry AND agent = p_agent FOR KEY SHARE;
  IF NOT FOUND THEN
    RAISE 'this agent was silent for so long that it was forgotten';
  END IF;
  COMMIT;
END $$;

-- The tail of the log. `page` has the first of the chunks with events after p_after and up to `goal`, which is p_goal
-- or else the head. If `needs_flush`, they need muster_flush. Being STABLE, it sees one snapshot.
CREATE OR REPLACE FUNCTION muster_tail(p_registry bigint, p_after bigint, p_goal bigint, OUT head bigint, OUT oldest bigint,
                            OUT anchor bigint, OUT now_ms bigint, OUT goal bigint, OUT page bytea[], OUT needs_flush boolean)
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_indexscan = on SET jit = off AS $$
DECLARE
  chunk record;
  events bigint;
  bytes bigint;
BEGIN
  SELECT n.head, c.oldest, n.head_batch, muster_now_ms(), least(n.head, p_goal), n.needs_flush AND n.head <> p_after
  INTO head, oldest, anchor, now_ms, goal, needs_flush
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
      CONTINUE WHEN chunk.last_revision = p_after;
    END IF;
    EXIT WHEN chunk.last_revision > goal;
    page := page || record_send(chunk);
    events := events + chunk.last_revision - greatest(chunk.first_revision - 1, p_after);
    bytes := bytes + length(page[cardinality(page)]);
    EXIT WHEN events >= 10000 OR bytes >= 4194304;
  END LOOP;
END $$;

CREATE OR REPLACE PROCEDURE muster_read(p_registry bigint, p_agent bigint, p_after bigint, INOUT reply bytea DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
  tail record := @schema@.muster_tail(p_registry, p_after, NULL);
BEGIN
  reply := record_send(tail);
  IF tail.needs_flush THEN
    CALL @schema@.muster_flush(p_registry, p_agent);
  END IF;
END $$;

-- The checkpoint's position and a page of its records, with one record more if there is one.
CREATE OR REPLACE FUNCTION muster_scan(p_registry bigint, p_kind smallint, p_key bytea) RETURNS bytea
LANGUAGE sql STABLE SET search_path FROM CURRENT SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_indexscan = on SET enable_sort = off SET jit = off SET work_mem = '32MB' AS $$
  SELECT record_send(ROW(
    c.revision, (SELECT batch FROM muster_log WHERE registry = p_registry AND last_revision = c.revision), ARRAY(
      SELECT record_send(ROW(kind, key, value, detail, owner, author, revision, time_ms))
      FROM (SELECT *, sum(length(key) + length(value) + length(detail))
                      OVER (ORDER BY kind, key ROWS BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING) AS bytes
            FROM muster_record WHERE registry = p_registry AND (kind, key) > (p_kind, p_key)
            ORDER BY kind, key LIMIT 10001) page
      WHERE coalesce(bytes, 0) < 4194304)))
  FROM muster_checkpoint c WHERE registry = p_registry
$$;

CREATE OR REPLACE PROCEDURE muster_join(p_namespace bytea, p_new_registry bigint, p_agent bigint, p_epoch bigint, p_beat bigint,
                             p_host bytea, p_pid bigint, p_version bytea, INOUT reply bytea DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
  counter record;
  now_ms bigint;
  current boolean;
BEGIN
  CALL @schema@.muster_begin(true);
  WITH created AS (INSERT INTO @schema@.muster_counter (registry, namespace) VALUES (p_new_registry, p_namespace)
                   ON CONFLICT DO NOTHING RETURNING registry)
  INSERT INTO @schema@.muster_checkpoint (registry) SELECT registry FROM created;
  UPDATE @schema@.muster_counter SET sole_agent = 0 WHERE namespace = p_namespace
  RETURNING registry, head INTO STRICT counter;

  now_ms := @schema@.muster_now_ms();
  INSERT INTO @schema@.muster_agent AS a (registry, agent, epoch, heartbeat_count, host, pid, version, started_ms, heartbeat_ms)
  VALUES (counter.registry, p_agent, p_epoch, p_beat, p_host, p_pid, p_version, now_ms, now_ms)
  ON CONFLICT (registry, agent) DO UPDATE
  SET epoch = greatest(a.epoch, p_epoch), heartbeat_count = greatest(a.heartbeat_count, p_beat), host = p_host, pid = p_pid,
      version = p_version, heartbeat_ms = now_ms, listens = a.listens AND a.epoch > p_epoch;
  SELECT record_send(ROW(counter.registry, counter.head, oldest, now_ms)) INTO STRICT reply
  FROM @schema@.muster_checkpoint WHERE registry = counter.registry;
  COMMIT;
  CALL @schema@.muster_drop_spool(counter.registry, p_agent, p_epoch, 0, current);
  COMMIT;
END $$;

-- Starts a transaction that drops an agent's spool from a place on, unless a later connection of its has joined.
CREATE OR REPLACE PROCEDURE muster_drop_spool(p_registry bigint, p_agent bigint, p_epoch bigint, p_place bigint,
                                   INOUT current boolean)
LANGUAGE plpgsql AS $$
BEGIN
  CALL @schema@.muster_begin(false);
  PERFORM FROM @schema@.muster_agent WHERE registry = p_registry AND agent = p_agent AND epoch = p_epoch FOR KEY SHARE;
  current := FOUND;
  DELETE FROM @schema@.muster_spool WHERE registry = p_registry AND agent = p_agent AND place >= p_place AND current;
END $$;

CREATE OR REPLACE PROCEDURE muster_spool(p_registry bigint, p_agent bigint, p_epoch bigint, p_batch bigint, p_place bigint,
                              p_heads bytea[], p_bodies bytea)
LANGUAGE plpgsql AS $$
DECLARE
  current boolean;
BEGIN
  CALL @schema@.muster_drop_spool(p_registry, p_agent, p_epoch, p_place, current);
  INSERT INTO @schema@.muster_spool
  SELECT p_registry, p_agent, p_place, p_batch, cardinality(p_heads), p_heads, p_bodies
  WHERE current AND p_heads IS NOT NULL;
  COMMIT;
END $$;

-- Says whether the agent wants a NOTIFY after each commit. While none does, commits are spared the cost.
CREATE OR REPLACE PROCEDURE muster_listen(p_registry bigint, p_agent bigint, p_listens boolean) LANGUAGE plpgsql AS $$
BEGIN
  CALL @schema@.muster_begin(false);
  UPDATE @schema@.muster_agent SET listens = p_listens WHERE registry = p_registry AND agent = p_agent;
  COMMIT;
END $$;

CREATE OR REPLACE PROCEDURE muster_heartbeat(p_registry bigint, p_agent bigint, p_epoch bigint, p_beat bigint, p_applied bigint,
                                  p_after bigint, p_only bigint, INOUT reply bytea DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
  fenced boolean;
BEGIN
  CALL @schema@.muster_begin(true);
  UPDATE @schema@.muster_agent SET heartbeat_count = p_beat, applied = p_applied, heartbeat_ms = @schema@.muster_now_ms()
  WHERE registry = p_registry AND agent = p_agent AND epoch = p_epoch;
  fenced := NOT FOUND;
  COMMIT;
  CALL @schema@.muster_read(p_registry, p_agent, p_after, reply);
  SELECT record_send(ROW(fenced, reply, ARRAY(
    SELECT record_send(ROW(agent, heartbeat_count, applied, host, pid, version, started_ms, heartbeat_ms))
    FROM @schema@.muster_agent WHERE registry = p_registry AND p_only IN (0, agent) ORDER BY agent))) INTO reply;
END $$;
