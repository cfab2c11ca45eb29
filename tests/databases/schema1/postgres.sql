-- A dump of what muster-agent 0.1.0 stored, with its views and routines. upgrade_test.cpp says what is in it.
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE PROCEDURE public.muster_append(IN p_registry bigint, IN p_agent bigint, IN p_epoch bigint, IN p_base bigint, IN p_base_batch bigint, IN p_batch bigint, IN p_spooled bigint, IN p_floor bigint, IN p_turn_ms bigint, IN p_silent_agents bigint[], IN p_silent_beats bigint[], IN p_existences bytea[], IN p_records bytea[], IN p_prefixes bytea[], IN p_owners bytea[], IN p_heads bytea[], IN p_bodies bytea, INOUT reply bytea DEFAULT NULL::bytea)
    LANGUAGE plpgsql
    AS $$
DECLARE
  now_ms bigint;
  oldest bigint;
  tried record;
  ignored text;
BEGIN
  IF current_setting('transaction_isolation') <> 'read committed' OR current_setting('client_min_messages') = 'error'
     OR current_setting('synchronous_commit') IN ('off', 'local') THEN
    CALL public.muster_begin(true);
  END IF;
  -- If nothing has happened since the agent's own last append, there is nothing to check. That spares a tenth of a
  -- small commit's time.
  IF p_spooled = 0 AND p_floor = 0 AND p_silent_agents IS NULL AND pg_try_advisory_xact_lock(p_registry)
     AND set_config('lock_timeout', '250ms', true) IS NOT NULL THEN
    BEGIN
      UPDATE public.muster_counter SET head = head + cardinality(p_heads), head_batch = p_batch, lazy = false
      WHERE registry = p_registry AND head = p_base AND head_batch = p_base_batch
        AND sole_agent = p_agent AND sole_epoch = p_epoch
      RETURNING public.muster_now_ms(),
                (SELECT c.oldest FROM public.muster_checkpoint c WHERE registry = p_registry)
      INTO now_ms, oldest;
    EXCEPTION WHEN lock_not_available THEN
      NULL;
    END;
  END IF;
  IF now_ms IS NOT NULL THEN
    INSERT INTO public.muster_log
    VALUES (p_registry, p_base + 1, p_base + cardinality(p_heads), p_batch, now_ms, p_heads, p_bodies);
    COMMIT;
    reply := record_send(ROW(1, p_base + 1, now_ms, oldest, NULL::bytea));
  ELSE
    tried := public.muster_try_append(
      p_registry, p_agent, p_epoch, p_base, p_base_batch, p_batch, p_spooled, p_floor, p_turn_ms, p_silent_agents,
      p_silent_beats, p_existences, p_records, p_prefixes, p_owners, p_heads, p_bodies);
    IF tried.old_head IS DISTINCT FROM p_base THEN
      ignored := set_config('synchronous_commit', 'off', true);
    END IF;
    COMMIT;
    IF tried.outcome <> 1 THEN
      CALL public.muster_read(p_registry, p_agent, p_base, reply);
      reply := record_send(ROW(tried.outcome, 0, 0, 0, reply));
      RETURN;
    ELSIF tried.old_head <> p_base THEN
      reply := record_send(public.muster_tail(p_registry, p_base, tried.old_head));
      CALL public.muster_flush(p_registry, p_agent);
    END IF;
    reply := record_send(ROW(1, tried.first, tried.now_ms, tried.oldest, reply));
  END IF;
  -- Looking only now finds every agent that began to listen too early to see the commit.
  PERFORM FROM public.muster_agent WHERE registry = p_registry AND listens AND agent <> p_agent LIMIT 1;
  IF FOUND THEN
    -- A NOTIFY holds a lock on the whole server through its commit, so that commit must not wait for the disk.
    PERFORM set_config('synchronous_commit', 'off', true), pg_notify('muster_' || p_registry, '');
    COMMIT;
  END IF;
  IF p_spooled > 0 THEN
    DELETE FROM public.muster_spool WHERE registry = p_registry AND agent = p_agent AND batch = p_batch;
    COMMIT;
  END IF;
END $$;
CREATE PROCEDURE public.muster_begin(IN p_durable boolean)
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION public.muster_conflicts(p_registry bigint, p_base bigint, p_base_batch bigint, p_oldest bigint, p_existences bytea[], p_records bytea[], p_prefixes bytea[], p_owners bytea[]) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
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
CREATE PROCEDURE public.muster_drop_spool(IN p_registry bigint, IN p_agent bigint, IN p_epoch bigint, IN p_place bigint, INOUT current boolean)
    LANGUAGE plpgsql
    AS $$
BEGIN
  CALL public.muster_begin(false);
  PERFORM FROM public.muster_agent WHERE registry = p_registry AND agent = p_agent AND epoch = p_epoch FOR KEY SHARE;
  current := FOUND;
  DELETE FROM public.muster_spool WHERE registry = p_registry AND agent = p_agent AND place >= p_place AND current;
END $$;
CREATE PROCEDURE public.muster_flush(IN p_registry bigint, IN p_agent bigint)
    LANGUAGE plpgsql
    AS $$
BEGIN
  CALL public.muster_begin(true);
  -- A commit waits only if it has logged something, and a row lock is the least that it can log.
  PERFORM FROM public.muster_agent WHERE registry = p_registry AND agent = p_agent FOR KEY SHARE;
  IF NOT FOUND THEN
    RAISE 'this agent was silent for so long that it was forgotten';
  END IF;
  COMMIT;
END $$;
CREATE FUNCTION public.muster_fold(p_registry bigint, p_after bigint, p_goal bigint) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
  revisions bigint[];
  chunks bigint[];
BEGIN
  -- Keys alone, so that values which were overwritten are mostly never read.
  SELECT array_agg(revision), array_agg(DISTINCT chunk) INTO revisions, chunks
  FROM (SELECT max(revision) AS revision, max(chunk) AS chunk
        FROM (SELECT last_revision AS chunk, generate_series(first_revision, last_revision) AS revision,
                     unnest(heads) AS head
              FROM muster_log WHERE registry = p_registry AND last_revision > p_after AND last_revision <= p_goal) e
        GROUP BY substr(head, 31)) latest;
  -- Subqueries in place of joins leave the planner no quadratic choice.
  WITH latest AS MATERIALIZED (
    SELECT e.* FROM unnest(chunks) c, LATERAL (
      SELECT * FROM muster_event WHERE registry = p_registry AND chunk = c OFFSET 0) e
    WHERE (revision IN (SELECT unnest(revisions))) IS TRUE
  ), deleted AS (
    DELETE FROM muster_record WHERE ctid = ANY (ARRAY(
      SELECT (SELECT ctid FROM muster_record r WHERE (r.registry, r.kind, r.key) = (p_registry, l.kind, l.key))
      FROM latest l WHERE action = 2))
  )
  INSERT INTO muster_record
  SELECT p_registry, revision, time_ms, owner, kind, key, value, detail, author FROM latest WHERE action <> 2
  ON CONFLICT (registry, kind, key) DO UPDATE
  SET revision = excluded.revision, time_ms = excluded.time_ms, owner = excluded.owner, value = excluded.value,
      detail = excluded.detail, author = excluded.author;
  RETURN cardinality(revisions);
END $$;
CREATE PROCEDURE public.muster_heartbeat(IN p_registry bigint, IN p_agent bigint, IN p_epoch bigint, IN p_beat bigint, IN p_applied bigint, IN p_after bigint, IN p_only bigint, INOUT reply bytea DEFAULT NULL::bytea)
    LANGUAGE plpgsql
    AS $$
DECLARE
  fenced boolean;
BEGIN
  CALL public.muster_begin(true);
  UPDATE public.muster_agent SET beat = p_beat, applied = p_applied, beat_ms = public.muster_now_ms()
  WHERE registry = p_registry AND agent = p_agent AND epoch = p_epoch;
  fenced := NOT FOUND;
  COMMIT;
  CALL public.muster_read(p_registry, p_agent, p_after, reply);
  SELECT record_send(ROW(fenced, reply, ARRAY(
    SELECT record_send(ROW(agent, beat, applied, host, pid, version, started_ms, beat_ms))
    FROM public.muster_agent WHERE registry = p_registry AND p_only IN (0, agent) ORDER BY agent))) INTO reply;
END $$;
CREATE PROCEDURE public.muster_join(IN p_namespace bytea, IN p_new_registry bigint, IN p_agent bigint, IN p_epoch bigint, IN p_beat bigint, IN p_host bytea, IN p_pid bigint, IN p_version bytea, INOUT reply bytea DEFAULT NULL::bytea)
    LANGUAGE plpgsql
    AS $$
DECLARE
  counter record;
  now_ms bigint;
  current boolean;
BEGIN
  CALL public.muster_begin(true);
  WITH created AS (INSERT INTO public.muster_counter (registry, namespace) VALUES (p_new_registry, p_namespace)
                   ON CONFLICT DO NOTHING RETURNING registry)
  INSERT INTO public.muster_checkpoint (registry) SELECT registry FROM created;
  UPDATE public.muster_counter SET sole_agent = 0 WHERE namespace = p_namespace
  RETURNING registry, head INTO STRICT counter;
  now_ms := public.muster_now_ms();
  INSERT INTO public.muster_agent AS a (registry, agent, epoch, beat, host, pid, version, started_ms, beat_ms)
  VALUES (counter.registry, p_agent, p_epoch, p_beat, p_host, p_pid, p_version, now_ms, now_ms)
  ON CONFLICT (registry, agent) DO UPDATE
  SET epoch = greatest(a.epoch, p_epoch), beat = greatest(a.beat, p_beat), host = p_host, pid = p_pid,
      version = p_version, beat_ms = now_ms, listens = a.listens AND a.epoch > p_epoch;
  SELECT record_send(ROW(counter.registry, counter.head, oldest, revision, now_ms)) INTO STRICT reply
  FROM public.muster_checkpoint WHERE registry = counter.registry;
  COMMIT;
  CALL public.muster_drop_spool(counter.registry, p_agent, p_epoch, 0, current);
  COMMIT;
END $$;
CREATE FUNCTION public.muster_json(bytes bytea) RETURNS jsonb
    LANGUAGE plpgsql STABLE STRICT
    AS $$
BEGIN
  RETURN nullif(convert_from(bytes, 'UTF8'), '')::jsonb;
EXCEPTION WHEN data_exception THEN
  RETURN NULL;
END $$;
CREATE PROCEDURE public.muster_listen(IN p_registry bigint, IN p_agent bigint, IN p_listens boolean)
    LANGUAGE plpgsql
    AS $$
BEGIN
  CALL public.muster_begin(false);
  UPDATE public.muster_agent SET listens = p_listens WHERE registry = p_registry AND agent = p_agent;
  COMMIT;
END $$;
CREATE FUNCTION public.muster_now_ms() RETURNS bigint
    LANGUAGE sql
    AS $$ SELECT (date_part('epoch', clock_timestamp()) * 1000)::bigint $$;
CREATE FUNCTION public.muster_number(bytes bytea, at integer) RETURNS integer
    LANGUAGE sql IMMUTABLE
    AS $$
  SELECT ((get_byte(bytes, at) << 8 | get_byte(bytes, at + 1)) << 8 | get_byte(bytes, at + 2)) << 8
         | get_byte(bytes, at + 3)
$$;
CREATE PROCEDURE public.muster_read(IN p_registry bigint, IN p_agent bigint, IN p_after bigint, INOUT reply bytea DEFAULT NULL::bytea)
    LANGUAGE plpgsql
    AS $$
DECLARE
  tail record := public.muster_tail(p_registry, p_after, NULL);
BEGIN
  reply := record_send(tail);
  IF tail.lazy THEN
    CALL public.muster_flush(p_registry, p_agent);
  END IF;
END $$;
CREATE FUNCTION public.muster_scan(p_registry bigint, p_kind smallint, p_key bytea) RETURNS TABLE(kind smallint, key bytea, value bytea, detail bytea, owner bigint, author bytea, revision bigint, time_ms bigint)
    LANGUAGE sql STABLE
    SET search_path TO 'public', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_indexscan TO 'on'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET work_mem TO '32MB'
    AS $$
  SELECT kind, key, value, detail, owner, author, revision, time_ms
  FROM (SELECT *, sum(length(key) + length(value) + length(detail))
                  OVER (ORDER BY kind, key ROWS BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING) AS bytes
        FROM muster_record WHERE registry = p_registry AND (kind, key) > (p_kind, p_key)
        ORDER BY kind, key LIMIT 10001) page
  WHERE coalesce(bytes, 0) < 4194304
$$;
CREATE FUNCTION public.muster_share(p_registry bigint, p_after bigint, p_limit bigint, p_cutoff_ms bigint, p_stride bigint, OUT goal bigint, OUT events bigint, OUT more boolean) RETURNS record
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
  chunk record;
  bytes bigint := 0;
BEGIN
  goal := p_after;
  events := 0;
  more := false;
  FOR chunk IN SELECT first_revision, last_revision, time_ms, pg_column_size(heads) + length(bodies) AS size
               FROM muster_log WHERE registry = p_registry AND last_revision > p_after ORDER BY last_revision LOOP
    EXIT WHEN chunk.last_revision > p_limit OR chunk.time_ms >= p_cutoff_ms;
    more := events >= p_stride OR bytes >= 33554432;
    EXIT WHEN more;
    goal := chunk.last_revision;
    events := events + chunk.last_revision - chunk.first_revision + 1;
    bytes := bytes + chunk.size;
  END LOOP;
END $$;
CREATE PROCEDURE public.muster_spool(IN p_registry bigint, IN p_agent bigint, IN p_epoch bigint, IN p_batch bigint, IN p_place bigint, IN p_heads bytea[], IN p_bodies bytea)
    LANGUAGE plpgsql
    AS $$
DECLARE
  current boolean;
BEGIN
  CALL public.muster_drop_spool(p_registry, p_agent, p_epoch, p_place, current);
  INSERT INTO public.muster_spool
  SELECT p_registry, p_agent, p_place, p_batch, cardinality(p_heads), p_heads, p_bodies
  WHERE current AND p_heads IS NOT NULL;
  COMMIT;
END $$;
CREATE FUNCTION public.muster_tail(p_registry bigint, p_after bigint, p_goal bigint, OUT head bigint, OUT oldest bigint, OUT anchor bigint, OUT now_ms bigint, OUT goal bigint, OUT page bytea[], OUT lazy boolean) RETURNS record
    LANGUAGE plpgsql STABLE
    SET search_path TO 'public', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_indexscan TO 'on'
    SET jit TO 'off'
    AS $$
DECLARE
  chunk record;
  events bigint;
  bytes bigint;
BEGIN
  SELECT n.head, c.oldest, n.head_batch, muster_now_ms(), least(n.head, p_goal), n.lazy AND n.head <> p_after
  INTO head, oldest, anchor, now_ms, goal, lazy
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
CREATE FUNCTION public.muster_text(bytes bytea) RETURNS text
    LANGUAGE plpgsql STABLE STRICT
    AS $$
BEGIN
  RETURN convert_from(bytes, 'UTF8');
EXCEPTION WHEN character_not_in_repertoire OR untranslatable_character THEN
  RETURN encode(bytes, 'escape');
END $$;
CREATE PROCEDURE public.muster_tidy(IN p_registry bigint, IN p_cutoff_ms bigint, IN p_stride bigint, IN p_agents bigint[], IN p_beats bigint[], INOUT reply bytea DEFAULT NULL::bytea)
    LANGUAGE plpgsql
    AS $$
BEGIN
  CALL public.muster_begin(true);
  reply := record_send(public.muster_try_tidy(p_registry, p_cutoff_ms, p_stride, p_agents, p_beats));
  COMMIT;
END $$;
CREATE FUNCTION public.muster_try_append(p_registry bigint, p_agent bigint, p_epoch bigint, p_base bigint, p_base_batch bigint, p_batch bigint, p_spooled bigint, p_floor bigint, p_turn_ms bigint, p_silent_agents bigint[], p_silent_beats bigint[], p_existences bytea[], p_records bytea[], p_prefixes bytea[], p_owners bytea[], p_heads bytea[], p_bodies bytea, OUT outcome integer, OUT first bigint, OUT now_ms bigint, OUT oldest bigint, OUT old_head bigint) RETURNS record
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET lock_timeout TO '500ms'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_indexscan TO 'on'
    SET jit TO 'off'
    AS $$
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
  conflict := (counter.head <> p_base OR counter.head_batch <> p_base_batch)
    AND muster_conflicts(p_registry, p_base, p_base_batch, oldest, p_existences, p_records, p_prefixes, p_owners);
  FOR i IN 1 .. coalesce(cardinality(p_silent_agents), 0) LOOP
    conflict := conflict OR p_silent_beats[i] <> coalesce(
      (SELECT beat FROM muster_agent WHERE registry = p_registry AND agent = p_silent_agents[i] FOR UPDATE), 0);
  END LOOP;
  IF conflict THEN
    UPDATE muster_counter
    SET sole_agent = 0, turn_agent = p_agent, turn_from_ms = now_ms, turn_until_ms = now_ms + p_turn_ms
    WHERE registry = p_registry;
    outcome := 2;
    RETURN;
  END IF;
  first := greatest(counter.head, p_floor) + 1;
  last := first + p_spooled + coalesce(cardinality(p_heads), 0) - 1;
  IF p_spooled > 0 THEN
    INSERT INTO muster_log
    SELECT registry, first + place, first + place + changes - 1, batch, now_ms, heads, bodies
    FROM muster_spool WHERE registry = p_registry AND agent = p_agent AND batch = p_batch AND place < p_spooled;
  END IF;
  INSERT INTO muster_log
  SELECT p_registry, first + p_spooled, last, p_batch, now_ms, p_heads, p_bodies WHERE p_heads IS NOT NULL;
  UPDATE muster_counter
  SET head = last, head_batch = p_batch, lazy = head <> p_base, sole_agent = p_agent, sole_epoch = p_epoch,
      turn_until_ms = 0
  WHERE registry = p_registry;
  outcome := 1;
  old_head := counter.head;
EXCEPTION WHEN lock_not_available THEN
  outcome := 3;
END $$;
CREATE FUNCTION public.muster_try_tidy(p_registry bigint, p_cutoff_ms bigint, p_stride bigint, p_agents bigint[], p_beats bigint[], OUT more boolean, OUT events bigint, OUT records bigint) RETURNS record
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_indexscan TO 'on'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET work_mem TO '32MB'
    AS $$
DECLARE
  mark record;
  fold record;
  prune record;
BEGIN
  SELECT revision, oldest INTO mark FROM muster_checkpoint WHERE registry = p_registry FOR NO KEY UPDATE SKIP LOCKED;
  IF FOUND THEN
    fold := muster_share(p_registry, mark.revision, NULL, NULL, p_stride);
    IF fold.events > 0 THEN
      records := muster_fold(p_registry, mark.revision, fold.goal);
    END IF;
    prune := muster_share(p_registry, mark.oldest, fold.goal, p_cutoff_ms, p_stride);
    DELETE FROM muster_log WHERE registry = p_registry AND last_revision >= mark.oldest AND last_revision < prune.goal;
    UPDATE muster_checkpoint SET revision = fold.goal, oldest = prune.goal
    WHERE registry = p_registry AND fold.events + prune.events > 0;
    more := fold.more OR prune.more;
    events := fold.events;
  END IF;
  FOR i IN 1 .. coalesce(cardinality(p_agents), 0) LOOP
    PERFORM FROM muster_agent WHERE registry = p_registry AND agent = p_agents[i] AND beat = p_beats[i]
    FOR UPDATE SKIP LOCKED;
    CONTINUE WHEN NOT FOUND;
    DELETE FROM muster_agent WHERE registry = p_registry AND agent = p_agents[i];
    DELETE FROM muster_spool WHERE registry = p_registry AND agent = p_agents[i];
  END LOOP;
END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.muster_agent (
    registry bigint NOT NULL,
    agent bigint NOT NULL,
    epoch bigint NOT NULL,
    beat bigint NOT NULL,
    applied bigint DEFAULT 0 NOT NULL,
    pid bigint NOT NULL,
    started_ms bigint NOT NULL,
    beat_ms bigint NOT NULL,
    listens boolean DEFAULT false NOT NULL,
    host bytea NOT NULL,
    version bytea NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE public.muster_checkpoint (
    registry bigint NOT NULL,
    revision bigint DEFAULT 0 NOT NULL,
    oldest bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.muster_counter (
    registry bigint NOT NULL,
    namespace bytea NOT NULL,
    head bigint DEFAULT 0 NOT NULL,
    head_batch bigint DEFAULT 0 NOT NULL,
    lazy boolean DEFAULT false NOT NULL,
    sole_agent bigint DEFAULT 0 NOT NULL,
    sole_epoch bigint DEFAULT 0 NOT NULL,
    turn_agent bigint DEFAULT 0 NOT NULL,
    turn_from_ms bigint DEFAULT 0 NOT NULL,
    turn_until_ms bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.muster_log (
    registry bigint NOT NULL,
    first_revision bigint NOT NULL,
    last_revision bigint NOT NULL,
    batch bigint NOT NULL,
    time_ms bigint NOT NULL,
    heads bytea[] NOT NULL,
    bodies bytea NOT NULL
)
WITH (toast_tuple_target='8160', autovacuum_vacuum_scale_factor='0.05', autovacuum_vacuum_cost_limit='5000', toast.autovacuum_vacuum_scale_factor='0.05', toast.autovacuum_vacuum_cost_limit='5000');
ALTER TABLE ONLY public.muster_log ALTER COLUMN heads SET STORAGE EXTERNAL;
ALTER TABLE ONLY public.muster_log ALTER COLUMN bodies SET STORAGE EXTERNAL;
CREATE VIEW public.muster_event AS
 SELECT muster_log.registry,
    muster_log.last_revision AS chunk,
    events.revision,
    muster_log.time_ms,
    get_byte(events.head, 0) AS action,
    (((public.muster_number(events.head, 2))::bigint << 32) | ((public.muster_number(events.head, 6))::bigint & '4294967295'::bigint)) AS owner,
    (get_byte(events.head, 30))::smallint AS kind,
    substr(events.head, 32) AS key,
    substr(events.fetched, (1 + public.muster_number(events.head, 10)), public.muster_number(events.head, 14)) AS value,
    substr(events.fetched, ((1 + public.muster_number(events.head, 10)) + public.muster_number(events.head, 14)), public.muster_number(events.head, 18)) AS detail,
    substr(events.fetched, (1 + public.muster_number(events.head, 22)), public.muster_number(events.head, 26)) AS author
   FROM public.muster_log,
    LATERAL ( SELECT generate_series(muster_log.first_revision, muster_log.last_revision) AS revision,
            unnest(muster_log.heads) AS head,
            whole.fetched
           FROM ( SELECT (muster_log.bodies || '\x'::bytea) AS fetched
                 OFFSET 0) whole) events;
CREATE TABLE public.muster_record (
    registry bigint NOT NULL,
    revision bigint NOT NULL,
    time_ms bigint NOT NULL,
    owner bigint NOT NULL,
    kind smallint NOT NULL,
    key bytea NOT NULL,
    value bytea NOT NULL,
    detail bytea NOT NULL,
    author bytea NOT NULL
)
WITH (fillfactor='50');
ALTER TABLE ONLY public.muster_record ALTER COLUMN value SET STORAGE EXTERNAL;
CREATE VIEW public.muster_present AS
 SELECT public.muster_text(muster_counter.namespace) AS namespace,
    latest.registry,
    latest.kind,
    latest.key,
    latest.value,
    latest.revision,
    NULLIF(latest.owner, 0) AS session_id,
    to_timestamp((((latest.time_ms)::numeric / 1000.0))::double precision) AS written_at,
    public.muster_json(latest.detail) AS detail,
    public.muster_json(latest.author) AS author
   FROM (( SELECT DISTINCT ON (versions.registry, versions.kind, versions.key) versions.registry,
            versions.kind,
            versions.key,
            versions.value,
            versions.detail,
            versions.author,
            versions.owner,
            versions.revision,
            versions.time_ms,
            versions.action
           FROM ( SELECT muster_record.registry,
                    muster_record.kind,
                    muster_record.key,
                    muster_record.value,
                    muster_record.detail,
                    muster_record.author,
                    muster_record.owner,
                    muster_record.revision,
                    muster_record.time_ms,
                    0 AS action
                   FROM public.muster_record
                UNION ALL
                 SELECT e.registry,
                    e.kind,
                    e.key,
                    e.value,
                    e.detail,
                    e.author,
                    e.owner,
                    e.revision,
                    e.time_ms,
                    e.action
                   FROM public.muster_checkpoint c,
                    LATERAL ( SELECT muster_event.registry,
                            muster_event.kind,
                            muster_event.key,
                            muster_event.value,
                            muster_event.detail,
                            muster_event.author,
                            muster_event.owner,
                            muster_event.revision,
                            muster_event.time_ms,
                            muster_event.action
                           FROM public.muster_event
                          WHERE ((muster_event.registry = c.registry) AND (muster_event.chunk > c.revision))
                         OFFSET 0) e) versions
          ORDER BY versions.registry, versions.kind, versions.key, versions.revision DESC) latest
     JOIN public.muster_counter USING (registry))
  WHERE (latest.action <> 2);
CREATE VIEW public.muster_client_heartbeat AS
 SELECT s.namespace,
    s.session_id,
    (s.author ->> 'name'::text) AS client_name,
    (s.author ->> 'host'::text) AS host,
    ((s.author ->> 'uid'::text))::bigint AS uid,
    ((s.author ->> 'pid'::text))::bigint AS pid,
    ((s.detail ->> 'timeout_ms'::text))::bigint AS timeout_ms,
    COALESCE(((s.detail ->> 'evicted'::text))::boolean, false) AS evicted,
    ((s.detail ->> 'agent'::text))::bigint AS agent,
    to_timestamp((((a.beat_ms)::numeric / 1000.0))::double precision) AS last_heartbeat_at
   FROM (public.muster_present s
     LEFT JOIN public.muster_agent a ON (((a.registry = s.registry) AND (a.agent = ((s.detail ->> 'agent'::text))::bigint))))
  WHERE (s.kind = 1);
CREATE VIEW public.muster_data AS
 SELECT muster_present.namespace,
    public.muster_text(muster_present.key) AS data_key,
    muster_present.value AS data_value,
    public.muster_text(muster_present.value) AS data_text,
    muster_present.revision,
    muster_present.session_id,
    muster_present.written_at,
    (muster_present.author ->> 'name'::text) AS client_name,
    (muster_present.author ->> 'host'::text) AS host,
    ((muster_present.author ->> 'uid'::text))::bigint AS uid,
    ((muster_present.author ->> 'pid'::text))::bigint AS pid
   FROM public.muster_present
  WHERE (muster_present.kind = 0);
CREATE VIEW public.muster_data_change_event AS
 SELECT public.muster_text(muster_counter.namespace) AS namespace,
    e.revision,
    (ARRAY['add'::text, 'update'::text, 'delete'::text])[(e.action + 1)] AS event_type,
    public.muster_text(e.key) AS data_key,
    e.value AS data_value,
    public.muster_text(e.value) AS data_text,
    NULLIF(e.owner, 0) AS session_id,
    to_timestamp((((e.time_ms)::numeric / 1000.0))::double precision) AS written_at,
    (public.muster_json(e.author) ->> 'name'::text) AS client_name,
    (public.muster_json(e.author) ->> 'host'::text) AS host,
    ((public.muster_json(e.author) ->> 'uid'::text))::bigint AS uid,
    ((public.muster_json(e.author) ->> 'pid'::text))::bigint AS pid
   FROM ((public.muster_event e
     JOIN public.muster_counter USING (registry))
     JOIN public.muster_checkpoint c USING (registry))
  WHERE ((e.kind = 0) AND (e.revision >= c.oldest));
CREATE VIEW public.muster_lock AS
 SELECT contenders.namespace,
    public.muster_text(contenders.lock_key) AS lock_key,
    row_number() OVER queue AS place,
    ((row_number() OVER queue <= contenders.lock_limit) AND (contenders.lock_limit = first_value(contenders.lock_limit) OVER queue)) AS held,
    contenders.revision AS token,
    contenders.lock_limit,
    public.muster_text(contenders.value) AS lock_text,
    contenders.session_id,
    contenders.written_at,
    (contenders.author ->> 'name'::text) AS client_name,
    (contenders.author ->> 'host'::text) AS host,
    ((contenders.author ->> 'uid'::text))::bigint AS uid,
    ((contenders.author ->> 'pid'::text))::bigint AS pid
   FROM ( SELECT muster_present.namespace,
            muster_present.registry,
            muster_present.kind,
            muster_present.key,
            muster_present.value,
            muster_present.revision,
            muster_present.session_id,
            muster_present.written_at,
            muster_present.detail,
            muster_present.author,
            substr(muster_present.key, 1, (length(muster_present.key) - 33)) AS lock_key,
            ((muster_present.detail ->> 'limit'::text))::bigint AS lock_limit
           FROM public.muster_present
          WHERE (muster_present.kind = 2)) contenders
  WINDOW queue AS (PARTITION BY contenders.registry, contenders.lock_key ORDER BY contenders.revision);
CREATE TABLE public.muster_schema (
    version integer NOT NULL,
    compatible_from integer NOT NULL
);
CREATE UNLOGGED TABLE public.muster_spool (
    registry bigint NOT NULL,
    agent bigint NOT NULL,
    place bigint NOT NULL,
    batch bigint NOT NULL,
    changes integer NOT NULL,
    heads bytea[] NOT NULL,
    bodies bytea NOT NULL
);
ALTER TABLE ONLY public.muster_spool ALTER COLUMN heads SET STORAGE EXTERNAL;
ALTER TABLE ONLY public.muster_spool ALTER COLUMN bodies SET STORAGE EXTERNAL;
INSERT INTO public.muster_agent VALUES (8315347245285293270, 3863088579571285367, 1, 4, 9, 25042, 1798890800452, 1798890802455, true, '\x7765622d31', '\x302e312e30');
INSERT INTO public.muster_checkpoint VALUES (8315347245285293270, 10, 0);
INSERT INTO public.muster_counter VALUES (8315347245285293270, '\x64656661756c74', 11, 6052793537049582676, false, 3863088579571285367, 1, 0, 0, 0);
INSERT INTO public.muster_log VALUES (8315347245285293270, 1, 1, 5393117738860645658, 1798890800454, '{"\\x000100000000000000000000000000000004000000000000000400000033002f636f6e6669672f6d6f6465"}', '\x746573747b22686f7374223a227765622d31222c226e616d65223a227365747570222c22706964223a32353034342c22756964223a307d');
INSERT INTO public.muster_log VALUES (8315347245285293270, 2, 2, 8127898214043227937, 1798890800458, '{"\\x010100000000000000000000000000000004000000000000000400000033002f636f6e6669672f6d6f6465"}', '\x6c6976657b22686f7374223a227765622d31222c226e616d65223a227365747570222c22706964223a32353035382c22756964223a307d');
INSERT INTO public.muster_log VALUES (8315347245285293270, 3, 3, 3573401189791518510, 1798890800461, '{"\\x000100000000000000000000000000000004000000000000000400000033002f676f6e65"}', '\x736f6f6e7b22686f7374223a227765622d31222c226e616d65223a227365747570222c22706964223a32353036312c22756964223a307d');
INSERT INTO public.muster_log VALUES (8315347245285293270, 4, 4, 630600189277617859, 1798890800463, '{"\\x020100000000000000000000000000000004000000000000000400000033002f676f6e65"}', '\x736f6f6e7b22686f7374223a227765622d31222c226e616d65223a227365747570222c22706964223a32353036352c22756964223a307d');
INSERT INTO public.muster_log VALUES (8315347245285293270, 5, 5, 2261178269187487713, 1798890800467, '{"\\x000100000000000000000000000000000004000000000000000400000033002fc3a92fe29883"}', '\x697427737b22686f7374223a227765622d31222c226e616d65223a227365747570222c22706964223a32353036392c22756964223a307d');
INSERT INTO public.muster_log VALUES (8315347245285293270, 6, 7, 7699584499159594818, 1798890800469, '{"\\x000002c85f22f334c20800000000000000000000007a0000007a000000340130326338356632326633333463323038","\\x000102c85f22f334c208000000ae000000000000000b0000007a00000034022f6c6f636b732f61203032633835663232663333346332303830303030303030303030303030303032"}', '\x7b226167656e74223a333836333038383537393537313238353336372c22617474656d7074223a302c2265766963746564223a66616c73652c22736563726574223a223432323036303238373334663935313264636562303833656263626433623366222c2274696d656f75745f6d73223a333630303030307d7b22686f7374223a227765622d31222c226e616d65223a22686f6c646572222c22706964223a32353037302c22756964223a307d7b226c696d6974223a317d');
INSERT INTO public.muster_log VALUES (8315347245285293270, 8, 9, 9095437191991251855, 1798890800471, '{"\\x000071ac6d97feb7477400000000000000000000007a0000007a000000310137316163366439376665623734373734","\\x000171ac6d97feb74774000000ab00000002000000000000007a00000031002f73657276696365732f776562"}', '\x7b226167656e74223a333836333038383537393537313238353336372c22617474656d7074223a302c2265766963746564223a66616c73652c22736563726574223a226466306563376563623366636233663336656138383764623232393532656566222c2274696d656f75745f6d73223a333630303030307d7b22686f7374223a227765622d31222c226e616d65223a22776562222c22706964223a32353037342c22756964223a307d7570');
INSERT INTO public.muster_log VALUES (8315347245285293270, 10, 10, 1671139753312749964, 1798890802974, '{"\\x000100000000000000000000000000000004000000000000000400000033002f6c617465"}', '\x736f6f6e7b22686f7374223a227765622d31222c226e616d65223a227365747570222c22706964223a32353039332c22756964223a307d');
INSERT INTO public.muster_log VALUES (8315347245285293270, 11, 11, 6052793537049582676, 1798890802976, '{"\\x010100000000000000000000000000000015000000000000001500000033002f6c617465"}', '\x6e6f7420696e2074686520636865636b706f696e747b22686f7374223a227765622d31222c226e616d65223a227365747570222c22706964223a32353039342c22756964223a307d');
INSERT INTO public.muster_record VALUES (8315347245285293270, 2, 1798890800458, 0, 0, '\x2f636f6e6669672f6d6f6465', '\x6c697665', '\x', '\x7b22686f7374223a227765622d31222c226e616d65223a227365747570222c22706964223a32353035382c22756964223a307d');
INSERT INTO public.muster_record VALUES (8315347245285293270, 5, 1798890800467, 0, 0, '\x2fc3a92fe29883', '\x69742773', '\x', '\x7b22686f7374223a227765622d31222c226e616d65223a227365747570222c22706964223a32353036392c22756964223a307d');
INSERT INTO public.muster_record VALUES (8315347245285293270, 6, 1798890800469, 200514787131834888, 1, '\x30326338356632326633333463323038', '\x', '\x7b226167656e74223a333836333038383537393537313238353336372c22617474656d7074223a302c2265766963746564223a66616c73652c22736563726574223a223432323036303238373334663935313264636562303833656263626433623366222c2274696d656f75745f6d73223a333630303030307d', '\x7b22686f7374223a227765622d31222c226e616d65223a22686f6c646572222c22706964223a32353037302c22756964223a307d');
INSERT INTO public.muster_record VALUES (8315347245285293270, 7, 1798890800469, 200514787131834888, 2, '\x2f6c6f636b732f61203032633835663232663333346332303830303030303030303030303030303032', '\x', '\x7b226c696d6974223a317d', '\x7b22686f7374223a227765622d31222c226e616d65223a22686f6c646572222c22706964223a32353037302c22756964223a307d');
INSERT INTO public.muster_record VALUES (8315347245285293270, 8, 1798890800471, 8191042321861003124, 1, '\x37316163366439376665623734373734', '\x', '\x7b226167656e74223a333836333038383537393537313238353336372c22617474656d7074223a302c2265766963746564223a66616c73652c22736563726574223a226466306563376563623366636233663336656138383764623232393532656566222c2274696d656f75745f6d73223a333630303030307d', '\x7b22686f7374223a227765622d31222c226e616d65223a22776562222c22706964223a32353037342c22756964223a307d');
INSERT INTO public.muster_record VALUES (8315347245285293270, 9, 1798890800471, 8191042321861003124, 0, '\x2f73657276696365732f776562', '\x7570', '\x', '\x7b22686f7374223a227765622d31222c226e616d65223a22776562222c22706964223a32353037342c22756964223a307d');
INSERT INTO public.muster_record VALUES (8315347245285293270, 10, 1798890802974, 0, 0, '\x2f6c617465', '\x736f6f6e', '\x', '\x7b22686f7374223a227765622d31222c226e616d65223a227365747570222c22706964223a32353039332c22756964223a307d');
INSERT INTO public.muster_schema VALUES (1, 1);
ALTER TABLE ONLY public.muster_agent
    ADD CONSTRAINT muster_agent_pkey PRIMARY KEY (registry, agent);
ALTER TABLE ONLY public.muster_checkpoint
    ADD CONSTRAINT muster_checkpoint_pkey PRIMARY KEY (registry);
ALTER TABLE ONLY public.muster_counter
    ADD CONSTRAINT muster_counter_namespace_key UNIQUE (namespace);
ALTER TABLE ONLY public.muster_counter
    ADD CONSTRAINT muster_counter_pkey PRIMARY KEY (registry);
ALTER TABLE ONLY public.muster_log
    ADD CONSTRAINT muster_log_pkey PRIMARY KEY (registry, last_revision);
ALTER TABLE ONLY public.muster_record
    ADD CONSTRAINT muster_record_pkey PRIMARY KEY (registry, kind, key);
ALTER TABLE ONLY public.muster_schema
    ADD CONSTRAINT muster_schema_pkey PRIMARY KEY (version);
ALTER TABLE ONLY public.muster_spool
    ADD CONSTRAINT muster_spool_pkey PRIMARY KEY (registry, agent, place);
