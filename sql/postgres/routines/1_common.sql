-- The procedures that an agent calls. agent/core/model/store_calls.h says what each must do.
--
-- An agent passes arguments by name, starting with p_registry, p_agent and p_epoch, and gets one record in `reply`.
-- Each procedure commits before it replies, so no lock ever waits on an agent. Nothing relies on a setting of the
-- session, which a pooler would not keep.
--
-- Plans are made once, perhaps while the tables are empty. So the routines forbid the scans that suit only small
-- tables, and also JIT, which the cost of a forbidden scan would set off.

CREATE OR REPLACE FUNCTION muster_now_ms() RETURNS bigint LANGUAGE sql
AS $$ SELECT (date_part('epoch', clock_timestamp()) * 1000)::bigint $$;

-- Each page of the log says this, so that an agent notices at once if the server has stopped being durable.
CREATE OR REPLACE FUNCTION muster_durability() RETURNS text LANGUAGE sql STABLE
AS $$ SELECT current_setting('fsync') || ' ' || current_setting('full_page_writes') $$;

-- Starts a transaction that does not depend on the server's defaults. A procedure that commits cannot have a SET
-- clause, so the settings are made here. Outside such a transaction, a procedure must qualify the names that it uses.
CREATE OR REPLACE PROCEDURE muster_begin(p_durable boolean) LANGUAGE plpgsql AS $$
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
END $$;

-- Returns once every commit that is visible now is durable.
--
-- A commit can be visible before that. Agents that contend for the counter row release it before they wait for the
-- disk, so that one flush serves them all. And a commit shows without its synchronous standby if its wait is cancelled,
-- its backend is terminated or the server restarts, none of which leaves a trace. Whoever may have read such a commit
-- calls this before replying, so no agent learns of something that a crash or a failover could take back.
CREATE OR REPLACE PROCEDURE muster_flush(p_registry bigint, p_agent bigint) LANGUAGE plpgsql AS $$
BEGIN
  CALL @schema@.muster_begin(true);
  -- A commit waits only if it has logged something, and a row lock is the least that it can log.
  PERFORM FROM muster_agent WHERE registry = p_registry AND agent = p_agent FOR KEY SHARE;
  IF NOT FOUND THEN
    RAISE 'this agent was silent for so long that it was forgotten';
  END IF;
  COMMIT;
END $$;
