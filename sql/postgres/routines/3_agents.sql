-- An agent's own rows and its spool.

-- The space that a chunk takes: its share of a page, or its slices in the TOAST table, and its entries in indexes.
CREATE OR REPLACE FUNCTION muster_space(size integer) RETURNS integer LANGUAGE sql IMMUTABLE
AS $$ SELECT 100 + CASE WHEN size < 8000 THEN 8192 / (8100 / (size + 100)) ELSE size + size / 24 END $$;

CREATE OR REPLACE PROCEDURE muster_drop_spool(p_registry bigint, p_agent bigint, p_offset bigint) LANGUAGE sql AS $$
  WITH dropped AS (DELETE FROM muster_spool WHERE registry = p_registry AND agent = p_agent AND place >= p_offset
                   RETURNING piece)
  DELETE FROM muster_piece WHERE piece = ANY (ARRAY(TABLE dropped))
$$;

-- Drops the agent's spool from p_offset on, and puts a chunk there if one is given. It does nothing if a later
-- connection of the agent has joined. Its commit is durable, so that the Append has little left to wait for.
CREATE OR REPLACE PROCEDURE muster_spool(
  p_registry bigint, p_agent bigint, p_epoch bigint, p_server timestamptz, p_batch bigint, p_offset bigint,
  p_headers bytea[], p_bodies bytea) LANGUAGE plpgsql AS $$
BEGIN
  CALL @schema@.muster_begin(p_registry, p_agent, p_server, true);
  PERFORM FROM muster_agent WHERE registry = p_registry AND agent = p_agent AND epoch = p_epoch FOR KEY SHARE;
  IF FOUND THEN
    CALL muster_drop_spool(p_registry, p_agent, p_offset);
    WITH stored AS (INSERT INTO muster_piece (headers, bodies) SELECT p_headers, p_bodies
                    WHERE cardinality(p_headers) > 0 RETURNING piece)
    INSERT INTO muster_spool SELECT p_registry, p_agent, p_offset, p_batch, piece, cardinality(p_headers),
                                    muster_space(pg_column_size(p_headers) + length(p_bodies)) FROM stored;
  END IF;
  COMMIT;
END $$;

-- Records that this server now writes the namespace, counts a failover if commits may have been lost, and gives the
-- count and the server's id.
--
-- A standby that has been left behind never learns that the primary has stopped waiting for it. So an agent says which
-- server it last knew not to wait, and how many failovers there had been by then.
CREATE OR REPLACE FUNCTION muster_take_over(p_registry bigint, p_lossy_server bytea, p_failovers bigint,
                                            OUT failover_count bigint, OUT id text) LANGUAGE plpgsql AS $$
DECLARE
  system text := (pg_control_system()).system_identifier || '/';
  was record;
  lossy boolean;
BEGIN
  -- The name of a WAL file starts with its timeline, which each promotion changes.
  id := system || left(pg_walfile_name(pg_current_wal_lsn()), 8);
  SELECT * INTO STRICT was FROM muster_counter WHERE registry = p_registry;
  lossy := was.server_id <> id AND NOT (was.waits_for_standby AND starts_with(was.server_id, system))
           OR p_lossy_server NOT IN ('', id::bytea) AND was.failovers <= p_failovers;
  failover_count := was.failovers + (lossy IS TRUE)::integer;
  UPDATE muster_counter SET server_id = id, waits_for_standby = muster_waits_for_standby(), failovers = failover_count
  WHERE registry = p_registry
    AND (server_id, waits_for_standby, failovers) IS DISTINCT FROM (id, muster_waits_for_standby(), failover_count);
  IF was.server_id <> id OR lossy THEN
    UPDATE muster_agent SET silent_ms = 0, silent_as_of = 0 WHERE registry = p_registry AND silent_ms > 0;
  END IF;
END $$;

-- Here p_registry is the id that the namespace gets if it is new, and the reply gives p_server for later calls.
-- p_direct is 1 if the session is the agent's alone, so that it can keep the routines' settings.
CREATE OR REPLACE PROCEDURE muster_join(
  p_registry bigint, p_agent bigint, p_epoch bigint, p_namespace bytea, p_heartbeat_count bigint, p_host bytea,
  p_pid bigint, p_version bytea, p_capacity_bytes bigint, p_lossy_server bytea, p_failovers bigint, p_direct bigint,
  INOUT reply bytea DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
  started timestamptz := pg_postmaster_start_time();
  server record;
  now_ms bigint;
BEGIN
  CALL @schema@.muster_begin(p_registry, p_agent, started, true);
  PERFORM muster_configure(p_local => p_direct = 0);
  WITH created AS (INSERT INTO muster_counter (registry, namespace) VALUES (p_registry, p_namespace)
                   ON CONFLICT DO NOTHING RETURNING registry)
  INSERT INTO muster_checkpoint (registry) SELECT registry FROM created;
  SELECT registry INTO STRICT p_registry FROM muster_counter WHERE namespace = p_namespace;
  PERFORM pg_advisory_xact_lock(hashint8extended(p_agent, p_registry));
  PERFORM pg_advisory_xact_lock(p_registry);
  server := muster_take_over(p_registry, p_lossy_server, p_failovers);

  now_ms := muster_now_ms();
  INSERT INTO muster_agent AS a (registry, agent, epoch, host, pid, version, capacity_bytes, started_ms, joined_ms)
  VALUES (p_registry, p_agent, p_epoch, p_host, p_pid, p_version, p_capacity_bytes, now_ms, now_ms)
  ON CONFLICT (registry, agent) DO UPDATE
  SET epoch = greatest(a.epoch, p_epoch), host = p_host, pid = p_pid, version = p_version, joined_ms = now_ms,
      capacity_bytes = p_capacity_bytes, silent_ms = 0, silent_as_of = 0;
  UPDATE muster_last_heartbeat
  SET heartbeat_count = greatest(heartbeat_count, p_heartbeat_count), heartbeat_ms = now_ms,
      generation = greatest(heartbeat_count, p_heartbeat_count) / @generation@
  WHERE registry = p_registry AND agent = p_agent;
  IF NOT FOUND THEN
    INSERT INTO muster_last_heartbeat
    VALUES (p_registry, p_agent, p_heartbeat_count / @generation@, p_heartbeat_count, 0, now_ms);
  END IF;
  SELECT record_send(ROW(p_registry, (SELECT last_revision FROM muster_head_of(p_registry)), oldest, now_ms,
                         server.failover_count, started, server.id, muster_waits_for_standby(), muster_durability()))
  INTO STRICT reply FROM muster_checkpoint_of(p_registry);
  COMMIT;
  CALL @schema@.muster_declare(p_registry, p_agent, p_epoch, started, p_names => '{}', p_delete_names => '{}');
  CALL @schema@.muster_spool(p_registry, p_agent, p_epoch, started, p_batch => 0, p_offset => 0, p_headers => NULL,
                             p_bodies => NULL);
END $$;

-- Locks another agent's rows, unless its heartbeat count has moved or they are locked already.
CREATE OR REPLACE FUNCTION muster_lock_if_silent(p_registry bigint, p_agent bigint, p_count bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
  PERFORM FROM muster_last_heartbeat JOIN muster_agent USING (registry, agent)
  WHERE (registry, agent, generation, heartbeat_count) = (p_registry, p_agent, p_count / @generation@, p_count)
  FOR UPDATE SKIP LOCKED;
  RETURN FOUND;
END $$;

-- What a heartbeat learns of the fleet: the agents that it asked for, the log's size, and the least capacity.
CREATE OR REPLACE FUNCTION muster_fleet(p_registry bigint, p_server timestamptz, p_only bigint, OUT agents bytea[],
                                        OUT log_bytes bigint, OUT least_capacity_bytes bigint)
LANGUAGE plpgsql STABLE AS $$
DECLARE
  ignored boolean := @schema@.muster_enter(p_server);
  recent_ms bigint := muster_now_ms() - 60000;
BEGIN
  agents := ARRAY(
    SELECT record_send(ROW(a.agent, heartbeat_count, applied, host, pid, version, started_ms, heartbeat_ms, silent_ms,
                           silent_as_of))
    FROM (SELECT * FROM muster_agent WHERE registry = p_registry AND p_only = 0
          UNION ALL SELECT * FROM muster_agent WHERE registry = p_registry AND agent = p_only
          UNION ALL SELECT * FROM muster_agent WHERE registry = p_registry AND silent_ms > 0
                                                 AND p_only NOT IN (0, agent)) a,
         muster_heartbeat_of(p_registry, a.agent)
    ORDER BY a.agent);
  SELECT h.total_bytes - o.total_bytes + o.bytes + c.dead_bytes INTO log_bytes
  FROM muster_checkpoint_of(p_registry) c, muster_chunk_at(p_registry, c.oldest) o, muster_head_of(p_registry) h;
  SELECT capacity_bytes INTO least_capacity_bytes FROM muster_agent a
  WHERE registry = p_registry AND capacity_bytes > 0
    AND (SELECT heartbeat_ms FROM muster_heartbeat_of(p_registry, a.agent)) >= recent_ms
  ORDER BY capacity_bytes LIMIT 1;
END $$;

-- Replies with whether the agent is fenced, a page of the log, and the fleet.
CREATE OR REPLACE PROCEDURE muster_heartbeat(
  p_registry bigint, p_agent bigint, p_epoch bigint, p_server timestamptz, p_heartbeat_count bigint, p_applied bigint,
  p_after bigint, p_only bigint, p_page_bytes bigint, p_silent_agents bigint[], p_silent_counts bigint[],
  p_silent_ms bigint[], p_silent_as_of bigint[], INOUT reply bytea DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
  fenced boolean;
BEGIN
  CALL @schema@.muster_begin(p_registry, p_agent, p_server, true);
  IF EXISTS (SELECT FROM pg_class WHERE relpersistence = 'u' AND oid = ANY (ARRAY[@table_names@]::regclass[])) THEN
    RAISE 'one of the tables has been made unlogged';
  END IF;
  UPDATE muster_last_heartbeat SET heartbeat_count = p_heartbeat_count, generation = p_heartbeat_count / @generation@,
                                   applied = p_applied, heartbeat_ms = muster_now_ms()
  WHERE registry = p_registry AND agent = p_agent
    AND generation = (SELECT generation FROM muster_heartbeat_of(p_registry, p_agent))
    AND p_epoch = (SELECT epoch FROM muster_agent WHERE registry = p_registry AND agent = p_agent);
  fenced := NOT FOUND;
  IF NOT fenced THEN
    UPDATE muster_agent SET silent_ms = 0, silent_as_of = 0
    WHERE registry = p_registry AND agent = p_agent AND silent_ms > 0;
    FOR i IN 1 .. cardinality(p_silent_agents) LOOP
      CONTINUE WHEN NOT muster_lock_if_silent(p_registry, p_silent_agents[i], p_silent_counts[i]);
      UPDATE muster_agent SET silent_ms = p_silent_ms[i], silent_as_of = p_silent_as_of[i]
      WHERE registry = p_registry AND agent = p_silent_agents[i];
    END LOOP;
  END IF;
  COMMIT;
  CALL @schema@.muster_read(p_registry, p_agent, p_epoch, p_server, p_after, 0, @page_rows@, p_page_bytes, reply);
  reply := record_send(ROW(fenced, reply, record_send(@schema@.muster_fleet(p_registry, p_server, p_only))));
END $$;
