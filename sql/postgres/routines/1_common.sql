-- The procedures that an agent calls. agent/core/model/store_calls.h says what each must do.
--
-- An agent passes arguments by name, starting with p_registry, p_agent, p_epoch and p_server, and gets one record in
-- `reply`. Each procedure commits before it replies, so no lock ever waits on an agent.
--
-- The server sets up each expression and each scan anew in every transaction, and that is most of what a call costs it.
-- So the usual call runs few of them, and the smallest functions are in plain SQL, which the planner inlines. One that
-- it cannot inline is in PL/pgSQL, which keeps its plans.

CREATE OR REPLACE FUNCTION muster_now_ms() RETURNS bigint LANGUAGE sql
AS $$ SELECT (date_part('epoch', clock_timestamp()) * 1000)::bigint $$;

CREATE OR REPLACE FUNCTION muster_waits_for_standby() RETURNS boolean LANGUAGE sql STABLE
AS $$ SELECT current_setting('synchronous_standby_names') <> '' $$;

-- Each page of the log says this, so that an agent notices at once if commits have become more or less durable. It then
-- joins again before it uses the page.
CREATE OR REPLACE FUNCTION muster_durability() RETURNS text LANGUAGE sql STABLE
AS $$ SELECT current_setting('fsync') || ' ' || current_setting('full_page_writes') || ' '
             || @schema@.muster_waits_for_standby()::text $$;

CREATE OR REPLACE FUNCTION muster_fail(p_message text) RETURNS boolean LANGUAGE plpgsql STABLE
AS $$ BEGIN RAISE '%', p_message; END $$;

-- Makes the settings that the routines need, for the session or only for the transaction. A procedure that commits
-- cannot have a SET clause.
--
-- Plans are made once, perhaps while the tables are empty. So this forbids the scans that suit only small tables, and
-- also JIT, which the cost of a forbidden scan would set off. Warnings must reach the agent, because one is the only
-- sign that a commit has stopped waiting for its standby.
CREATE OR REPLACE FUNCTION muster_configure(p_local boolean) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  RETURN set_config('client_min_messages', 'warning', p_local) || set_config('lock_timeout', '2s', p_local)
    || set_config('search_path', @search_path@, p_local) || set_config('plan_cache_mode', 'force_generic_plan', p_local)
    || set_config('enable_seqscan', 'off', p_local) || set_config('enable_bitmapscan', 'off', p_local)
    || set_config('enable_indexscan', 'on', p_local) || set_config('jit', 'off', p_local)
    || set_config('muster.configured', 'on', p_local) IS NOT NULL;
END $$;

-- A transaction starts with this, and until then it must qualify the names that it uses. A pooler keeps no settings,
-- and can send a call to another server than the last one. The time at which a server started tells it apart.
CREATE OR REPLACE FUNCTION muster_enter(p_server timestamptz) RETURNS boolean LANGUAGE sql AS $$
  SELECT CASE
    WHEN current_setting('transaction_read_only') <> 'off' THEN @schema@.muster_fail('the server has turned read-only')
    WHEN pg_postmaster_start_time() <> p_server
      THEN @schema@.muster_fail('the server has restarted, or is not the one that this agent joined')
    WHEN current_setting('muster.configured', true) = 'on' THEN true
    ELSE @schema@.muster_configure(true) END
$$;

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

-- Starts a durable transaction that writes. It gives false if the isolation level is wrong, which only muster_begin can
-- mend.
--
-- The transaction shares a lock that the agent's next Join must have alone. So while one of an agent's backends is
-- stuck, as it is when a commit waits for a missing standby, no other gets far enough to be stuck too.
CREATE OR REPLACE FUNCTION muster_try_begin(p_registry bigint, p_agent bigint, p_server timestamptz) RETURNS boolean
LANGUAGE sql AS $$
  SELECT current_setting('transaction_isolation') = 'read committed' AND @schema@.muster_enter(p_server)
    AND (current_setting('synchronous_commit') IN ('on', 'remote_apply')
         OR set_config('synchronous_commit', 'on', true) IS NOT NULL)
    AND pg_advisory_xact_lock_shared(hashint8extended(p_agent, p_registry)) IS NOT NULL
$$;

-- Starts a transaction that writes, whatever the server's defaults are.
CREATE OR REPLACE PROCEDURE muster_begin(p_registry bigint, p_agent bigint, p_server timestamptz, p_durable boolean)
LANGUAGE plpgsql AS $$
DECLARE
  ignored text;
BEGIN
  WHILE NOT @schema@.muster_try_begin(p_registry, p_agent, p_server) LOOP
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
  END LOOP;
  IF NOT p_durable THEN
    ignored := set_config('synchronous_commit', 'off', true);
  END IF;
END $$;

-- Returns once every commit that is visible now is durable.
--
-- A commit can be visible before that. Agents that contend for the log release it before they wait for the disk, so
-- that one flush serves them all. And a commit shows without its synchronous standby if its wait is cancelled, its
-- backend is terminated or the server restarts, none of which leaves a trace. Whoever may have read such a commit calls
-- this before replying, so no agent learns of something that a crash or a failover could take back.
CREATE OR REPLACE PROCEDURE muster_flush(p_registry bigint, p_agent bigint, p_server timestamptz)
LANGUAGE plpgsql AS $$
BEGIN
  CALL @schema@.muster_begin(p_registry, p_agent, p_server, true);
  -- A commit waits only if it has logged something, and a row lock is the least that it can log.
  PERFORM FROM muster_agent WHERE registry = p_registry AND agent = p_agent FOR KEY SHARE;
  IF NOT FOUND THEN
    RAISE 'this agent was silent for so long that it was forgotten';
  END IF;
  COMMIT;
END $$;
