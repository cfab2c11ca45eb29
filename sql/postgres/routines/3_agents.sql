-- An agent's own row and its spool.

-- Drops the agent's spool from p_offset on, and puts a chunk there if one is given. It does nothing if a later
-- connection of the agent has joined.
CREATE OR REPLACE PROCEDURE muster_spool(p_registry bigint, p_agent bigint, p_epoch bigint, p_batch bigint,
                                         p_offset bigint, p_headers bytea[], p_bodies bytea) LANGUAGE plpgsql AS $$
BEGIN
  CALL @schema@.muster_begin(false);
  PERFORM FROM muster_agent WHERE registry = p_registry AND agent = p_agent AND epoch = p_epoch FOR KEY SHARE;
  IF FOUND THEN
    DELETE FROM muster_spool WHERE registry = p_registry AND agent = p_agent AND place >= p_offset;
    INSERT INTO muster_spool SELECT p_registry, p_agent, p_offset, p_batch, cardinality(p_headers), p_headers, p_bodies
    WHERE cardinality(p_headers) > 0;
  END IF;
  COMMIT;
END $$;

-- Here p_registry is the id that the namespace gets if it is new.
CREATE OR REPLACE PROCEDURE muster_join(
  p_registry bigint, p_agent bigint, p_epoch bigint, p_namespace bytea, p_heartbeat_count bigint, p_host bytea,
  p_pid bigint, p_version bytea, INOUT reply bytea DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
  counter record;
  now_ms bigint;
BEGIN
  CALL @schema@.muster_begin(true);
  WITH created AS (INSERT INTO muster_counter (registry, namespace) VALUES (p_registry, p_namespace)
                   ON CONFLICT DO NOTHING RETURNING registry)
  INSERT INTO muster_checkpoint (registry) SELECT registry FROM created;
  SELECT registry, head INTO STRICT counter FROM muster_counter WHERE namespace = p_namespace FOR NO KEY UPDATE;

  now_ms := muster_now_ms();
  INSERT INTO muster_agent AS a (registry, agent, epoch, heartbeat_count, host, pid, version, started_ms, heartbeat_ms)
  VALUES (counter.registry, p_agent, p_epoch, p_heartbeat_count, p_host, p_pid, p_version, now_ms, now_ms)
  ON CONFLICT (registry, agent) DO UPDATE
  SET epoch = greatest(a.epoch, p_epoch), heartbeat_count = greatest(a.heartbeat_count, p_heartbeat_count),
      host = p_host, pid = p_pid, version = p_version, heartbeat_ms = now_ms, listens = a.listens AND a.epoch > p_epoch;
  SELECT record_send(ROW(counter.registry, counter.head, oldest, now_ms)) INTO STRICT reply
  FROM muster_checkpoint WHERE registry = counter.registry;
  COMMIT;
  CALL @schema@.muster_spool(counter.registry, p_agent, p_epoch, p_batch => 0, p_offset => 0, p_headers => NULL,
                             p_bodies => NULL);
END $$;

-- Records whether the agent wants a NOTIFY after each commit. While no agent does, commits are spared that cost.
CREATE OR REPLACE PROCEDURE muster_listen(p_registry bigint, p_agent bigint, p_epoch bigint, p_listens bigint)
LANGUAGE plpgsql AS $$
BEGIN
  CALL @schema@.muster_begin(false);
  UPDATE muster_agent SET listens = p_listens <> 0 WHERE registry = p_registry AND agent = p_agent AND epoch = p_epoch;
  COMMIT;
END $$;

-- Replies with whether the agent is fenced, a page of the log, and the agents.
CREATE OR REPLACE PROCEDURE muster_heartbeat(
  p_registry bigint, p_agent bigint, p_epoch bigint, p_heartbeat_count bigint, p_applied bigint, p_after bigint,
  p_only bigint, INOUT reply bytea DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
  fenced boolean;
BEGIN
  CALL @schema@.muster_begin(true);
  IF EXISTS (SELECT FROM pg_class WHERE relpersistence = 'u' AND oid = ANY (ARRAY[@table_names@]::regclass[])
             AND relname <> 'muster_spool') THEN
    RAISE 'one of the tables has been made unlogged';
  END IF;
  UPDATE muster_agent SET heartbeat_count = p_heartbeat_count, applied = p_applied, heartbeat_ms = muster_now_ms()
  WHERE registry = p_registry AND agent = p_agent AND epoch = p_epoch;
  fenced := NOT FOUND;
  COMMIT;
  CALL @schema@.muster_read(p_registry, p_agent, p_epoch, p_after, 0, reply);
  SELECT record_send(ROW(fenced, reply, ARRAY(
    SELECT record_send(ROW(agent, heartbeat_count, applied, host, pid, version, started_ms, heartbeat_ms))
    FROM @schema@.muster_agent WHERE registry = p_registry AND p_only IN (0, agent) ORDER BY agent))) INTO reply;
END $$;
