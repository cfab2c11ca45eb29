-- The procedures that an agent calls. agent/core/model/store_calls.h says what each must do.
--
-- An agent passes arguments by name, starting with p_registry, p_agent, p_epoch and p_server, and gets one record in
-- `reply`. Each procedure commits before it replies, so no lock ever waits on an agent. Nothing relies on a setting of
-- the session, which a pooler would not keep.
--
-- Plans are made once, perhaps while the tables are empty. So the routines forbid the scans that suit only small
-- tables, and also JIT, which the cost of a forbidden scan would set off.

CREATE OR REPLACE FUNCTION muster_now_ms() RETURNS bigint LANGUAGE sql
AS $$ SELECT (date_part('epoch', clock_timestamp()) * 1000)::bigint $$;

CREATE OR REPLACE FUNCTION muster_waits_for_standby() RETURNS boolean LANGUAGE sql STABLE
AS $$ SELECT current_setting('synchronous_standby_names') <> '' $$;

-- Each page of the log says this, so that an agent notices at once if commits have become more or less durable. It then
-- joins again before it uses the page.
CREATE OR REPLACE FUNCTION muster_durability() RETURNS text LANGUAGE sql STABLE
AS $$ SELECT current_setting('fsync') || ' ' || current_setting('full_page_writes') || ' '
             || @schema@.muster_waits_for_standby()::text $$;

-- A pooler can send a call to another server than the last one. The time at which a server started tells it apart.
CREATE OR REPLACE FUNCTION muster_require_server(p_server timestamptz) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF current_setting('transaction_read_only') <> 'off' THEN
    RAISE 'the server has turned read-only';
  ELSIF pg_postmaster_start_time() <> p_server THEN
    RAISE 'the server has restarted, or is not the one that this agent joined';
  END IF;
  RETURN true;
END $$;

-- Each of the next three reads the high end of an index, so the old versions that a snapshot keeps cost it nothing.

CREATE OR REPLACE FUNCTION muster_head_of(p_registry bigint) RETURNS SETOF muster_log LANGUAGE sql STABLE
AS $$ SELECT * FROM muster_log WHERE registry = p_registry ORDER BY last_revision DESC LIMIT 1 $$;

CREATE OR REPLACE FUNCTION muster_checkpoint_of(p_registry bigint) RETURNS SETOF muster_checkpoint LANGUAGE sql STABLE
AS $$ SELECT * FROM muster_checkpoint WHERE registry = p_registry ORDER BY generation DESC LIMIT 1 $$;

CREATE OR REPLACE FUNCTION muster_heartbeat_of(p_registry bigint, p_agent bigint) RETURNS SETOF muster_last_heartbeat
LANGUAGE sql STABLE AS $$
  SELECT * FROM muster_last_heartbeat WHERE registry = p_registry AND agent = p_agent ORDER BY generation DESC LIMIT 1
$$;

-- The first chunk that ends at or after a revision.
CREATE OR REPLACE FUNCTION muster_chunk_at(p_registry bigint, p_revision bigint) RETURNS SETOF muster_log
LANGUAGE sql STABLE AS $$
  SELECT * FROM muster_log WHERE registry = p_registry AND last_revision >= p_revision ORDER BY last_revision LIMIT 1
$$;

-- Starts a transaction that does not depend on the server's defaults. A procedure that commits cannot have a SET
-- clause, so the settings are made here. Outside such a transaction, a procedure must qualify the names that it uses.
--
-- The transaction shares a lock that the agent's next Join must have alone. So while one of an agent's backends is
-- stuck, as it is when a commit waits for a missing standby, no other gets far enough to be stuck too.
CREATE OR REPLACE PROCEDURE muster_begin(p_registry bigint, p_agent bigint, p_server timestamptz, p_durable boolean)
LANGUAGE plpgsql AS $$
DECLARE
  ignored text;
BEGIN
  IF current_setting('transaction_isolation') <> 'read committed' THEN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
  END IF;
  IF NOT p_durable THEN
    ignored := set_config('synchronous_commit', 'off', true);
  ELSIF current_setting('synchronous_commit') <> 'remote_apply' THEN
    ignored := set_config('synchronous_commit', 'on', true);
  END IF;
  -- A warning is the only sign that a commit has stopped waiting for its standby, so warnings must reach the agent.
  ignored := set_config('client_min_messages', 'warning', true) || set_config('lock_timeout', '2s', true)
    || set_config('search_path', @search_path@, true) || set_config('plan_cache_mode', 'force_generic_plan', true)
    || set_config('enable_seqscan', 'off', true) || set_config('enable_bitmapscan', 'off', true)
    || set_config('enable_indexscan', 'on', true) || set_config('jit', 'off', true);
  ignored := muster_require_server(p_server);
  ignored := pg_advisory_xact_lock_shared(hashint8extended(p_agent, p_registry));
END $$;

-- Returns once every commit that is visible now is durable.
--
-- A commit can be visible before that. Agents that contend for the log release it before they wait for the disk, so
-- that one flush serves them all. And a commit shows without its synchronous standby if its wait is cancelled, its
-- backend is terminated or the server restarts, none of which leaves a trace. Whoever may have read such a commit calls
-- this before replying, so no agent learns of something that a crash or a failover could take back.
--
-- A writer gives its own commit's last revision, and so tells later readers that they need not flush it.
CREATE OR REPLACE PROCEDURE muster_flush(p_registry bigint, p_agent bigint, p_server timestamptz,
                                         p_written bigint DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
  CALL @schema@.muster_begin(p_registry, p_agent, p_server, true);
  IF p_written IS NOT NULL THEN
    INSERT INTO muster_flushed VALUES (p_registry, p_written);
  ELSE
    -- A commit waits only if it has logged something, and a row lock is the least that it can log.
    PERFORM FROM muster_agent WHERE registry = p_registry AND agent = p_agent FOR KEY SHARE;
    IF NOT FOUND THEN
      RAISE 'this agent was silent for so long that it was forgotten';
    END IF;
  END IF;
  COMMIT;
END $$;
