-- The fence, which an application calls in its own transactions. It needs no other part of Muster.
--
-- A transaction that has passed holds an advisory lock, the door, in shared mode. Unlike a shared lock on a row, that
-- writes nothing, makes no multixact, and lets nobody overtake a waiter. A transaction with a higher token takes over:
-- it takes the door exclusively and stores its token. Each also shows its token in pg_locks, as two more advisory
-- locks, which is how a successor tells a former holder's transactions from all others.

CREATE TABLE IF NOT EXISTS muster_fence_token (
  lock_key text COLLATE "C" PRIMARY KEY,
  token bigint NOT NULL
);

-- The door and the replaced token of the latest takeover. A sequence does not roll back, so a successor that has to
-- try again does not meet new transactions of the former holder each time. Safety does not depend on it.
CREATE SEQUENCE IF NOT EXISTS muster_fence_replaced MINVALUE -9223372036854775808;

-- The other transactions that hold or wait for a door or its queue with a lower token. A prepared one has no pid.
CREATE OR REPLACE FUNCTION muster_fence_former(p_door bigint, p_token bigint) RETURNS TABLE (pid int, id text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
  SELECT pid, virtualtransaction FROM pg_locks
  WHERE locktype = 'advisory' AND pid IS DISTINCT FROM pg_backend_pid()
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
  GROUP BY pid, virtualtransaction
  HAVING bool_or(objsubid = 1 AND ((classid::bigint << 32) | objid::bigint) IN (p_door, ~p_door))
     AND ((max(objid::bigint) FILTER (WHERE objsubid = 2 AND classid::int = (p_door >> 32)::int) << 32)
          | max(objid::bigint) FILTER (WHERE objsubid = 2 AND classid::int = p_door::bit(32)::int)) < p_token
$$;

-- Waits for the door and stores p_token, unless one as high is stored by then. It gives false if the time ran out.
CREATE OR REPLACE FUNCTION muster_fence_take_over(p_key text, p_door bigint, p_token bigint) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = 0 AS $$
DECLARE
  -- The wait must end before the application's statement_timeout does, or no attempt would ever end a frozen holder.
  deadline CONSTANT timestamptz :=
    clock_timestamp() + least('5s', nullif(current_setting('statement_timeout')::interval, '0') / 2);
  time_left CONSTANT text :=
    $q$ SELECT set_config('lock_timeout', greatest(1, date_part('epoch', $1 - clock_timestamp()) * 1000)::int::text, true) $q$;
  stored bigint;
BEGIN
  -- Takeovers queue for a lock of their own, so that a new holder's second transaction never waits for its third.
  EXECUTE time_left USING deadline;
  PERFORM pg_advisory_xact_lock(~p_door);
  SELECT token INTO stored FROM @schema@.muster_fence_token WHERE lock_key = p_key;
  IF stored >= p_token THEN
    RAISE no_data_found;
  END IF;
  -- This fails if the row is newer than the transaction's snapshot.
  INSERT INTO @schema@.muster_fence_token VALUES (p_key, p_token) ON CONFLICT DO NOTHING;
  PERFORM setval($q$@schema@.muster_fence_replaced$q$, p_door # coalesce(stored, 0));
  EXECUTE time_left USING deadline;
  PERFORM pg_advisory_xact_lock(p_door);
  UPDATE @schema@.muster_fence_token SET token = p_token WHERE lock_key = p_key;
  RETURN true;
EXCEPTION
  -- Leaving by an exception lets go of the locks that were taken here.
  WHEN no_data_found THEN RETURN true;
  WHEN lock_not_available THEN RETURN false;
END $$;

-- One attempt to pass, with the owner's rights. `overdue` has the former holders' backends that were to be ended, in
-- this attempt or an earlier one, and `refused` those of them that the owner may not end. `missed` says that a former
-- holder's transaction may have committed during the attempt.
CREATE OR REPLACE FUNCTION muster_fence_try(p_key text, p_token bigint, INOUT overdue int[], OUT passed boolean,
                                            OUT refused int[], OUT missed boolean)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
  path text COLLATE "C" := p_key;
  door bigint;
  stored bigint;
  waited_for text[];
  former record;
  ignored text;
BEGIN
  IF (path <> '' AND p_token > 0) IS NOT TRUE THEN
    RAISE invalid_parameter_value USING MESSAGE = 'muster_fence needs a lock''s key and a token above 0';
  ELSIF current_setting('transaction_read_only')::boolean THEN
    RAISE read_only_sql_transaction USING MESSAGE = 'muster_fence needs a transaction that can write, on the primary';
  END IF;
  path := '/' || array_to_string(array_remove(string_to_array(path, '/'), ''), '/');
  -- Nobody can choose a key whose door is some other advisory lock, or a door of another schema's fence.
  door := ('x' || encode(substr(sha256(convert_to($q$@schema@$q$, 'UTF8') || convert_to(path, 'UTF8')), 1, 8), 'hex'))::bit(64)::bigint;

  SELECT token INTO stored FROM @schema@.muster_fence_token WHERE lock_key = path;
  IF stored > p_token OR stored = p_token AND pg_sequence_last_value($q$@schema@.muster_fence_replaced$q$) = door # p_token THEN
    RAISE SQLSTATE 'MF001' USING MESSAGE = format('token %s is stale: the lock %s has a newer holder', p_token, path);
  END IF;
  ignored := pg_advisory_xact_lock_shared((door >> 32)::int, (p_token >> 32)::int);
  ignored := pg_advisory_xact_lock_shared(door::bit(32)::int, p_token::bit(32)::int);

  IF stored = p_token THEN
    ignored := pg_advisory_xact_lock_shared(door);
    -- A takeover may have committed since the row was read. An older snapshot cannot see that, but this insert fails.
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
      INSERT INTO @schema@.muster_fence_token VALUES (path, p_token) ON CONFLICT DO NOTHING;
    ELSE
      SELECT token INTO stored FROM @schema@.muster_fence_token WHERE lock_key = path;
    END IF;
    passed := stored = p_token;
    RETURN;
  END IF;

  IF octet_length(path) > 1024 OR path ~ '[[:cntrl:]]|/[.][.]?(/|$)' THEN
    RAISE invalid_parameter_value USING MESSAGE =
      'muster_fence: a key has at most 1024 bytes, no control character, and no "." or ".." segment';
  END IF;
  waited_for := ARRAY(SELECT id FROM @schema@.muster_fence_former(door, p_token) WHERE (pid = ANY (overdue)) IS NOT TRUE);
  IF NOT @schema@.muster_fence_take_over(path, door, p_token) THEN
    -- Only a transaction that was there before the wait is ended, and not a later one on the same connection.
    FOR former IN SELECT * FROM @schema@.muster_fence_former(door, p_token) WHERE id = ANY (waited_for) LOOP
      IF former.pid IS NULL THEN
        RAISE object_in_use USING MESSAGE = format('a former holder of the lock %s has a prepared transaction', path),
          HINT = 'Commit it or roll it back; pg_prepared_xacts lists it.';
      END IF;
      waited_for := array_remove(waited_for, former.id);
      overdue := overdue || former.pid;
      BEGIN
        PERFORM pg_terminate_backend(former.pid);
      EXCEPTION WHEN insufficient_privilege THEN
        refused := refused || former.pid;
      END;
    END LOOP;
  END IF;
  missed := waited_for <> '{}';
END $$;

-- This has the caller's rights, since a role may always end its own backends, which the owner perhaps may not.
CREATE OR REPLACE FUNCTION muster_fence(lock_key text, token bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  attempt record;
  overdue int[];
  missed boolean;
  backend int;
BEGIN
  IF statement_timestamp() = transaction_timestamp()
     AND current_query() ~* '^[[:space:]]*select[^;()]*muster_fence[^;()]*[(][^;()]*[)][[:space:];]*$' THEN
    RAISE no_active_sql_transaction USING MESSAGE = 'muster_fence protects nothing outside a transaction; BEGIN one first';
  END IF;
  LOOP
    attempt := @schema@.muster_fence_try(lock_key, token, overdue);
    EXIT WHEN attempt.passed;
    overdue := attempt.overdue;
    missed := missed OR attempt.missed;
    FOREACH backend IN ARRAY coalesce(attempt.refused, '{}') LOOP
      BEGIN
        PERFORM pg_terminate_backend(backend);
      EXCEPTION WHEN insufficient_privilege THEN
        RAISE insufficient_privilege USING
          MESSAGE = format('muster_fence may not end backend %s, where a former holder has a transaction open', backend),
          HINT = 'Grant pg_signal_backend to the owner of muster_fence_try. Only a superuser can end a superuser''s backend.';
      END;
    END LOOP;
  END LOOP;
  IF missed AND current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
    RAISE serialization_failure USING HINT = 'Try the transaction again.',
      MESSAGE = 'a former holder''s transaction ended after this one took its snapshot';
  END IF;
END $$;
