-- Waking the agents whose interests a commit breaks. agent/store/postgres/interests.h says what names and stems are.

-- Replaces the names that the agent wants a NOTIFY for. It writes only those that have changed.
CREATE OR REPLACE PROCEDURE muster_declare(p_registry bigint, p_agent bigint, p_epoch bigint, p_server timestamptz,
                                           p_names bytea[], p_delete_names bytea[]) LANGUAGE plpgsql AS $$
BEGIN
  CALL @schema@.muster_begin(p_registry, p_agent, p_server, false);
  PERFORM FROM muster_agent WHERE registry = p_registry AND agent = p_agent AND epoch = p_epoch FOR KEY SHARE;
  IF FOUND THEN
    DELETE FROM muster_interest WHERE agent = p_agent AND registry = p_registry
      AND name <> ALL (CASE WHEN only_deletes THEN p_delete_names ELSE p_names END);
    INSERT INTO muster_interest
    SELECT p_registry, p_agent, false, unnest(p_names) UNION ALL SELECT p_registry, p_agent, true, unnest(p_delete_names)
    ON CONFLICT DO NOTHING;
  END IF;
  COMMIT;
END $$;

-- Notifies the other agents that a batch is of interest to, and says whether there were any. Every NOTIFY costs each
-- listener on the server some work, whatever its channel, so few are sent in vain. Any delete in the batch will do for
-- an interest that is only in deletes.
CREATE OR REPLACE FUNCTION muster_wake(p_registry bigint, p_agent bigint, p_server timestamptz, p_stems bytea[],
                                       p_has_deletes boolean, p_spooled bigint, p_headers bytea[])
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  ignored boolean := @schema@.muster_enter(p_server);
  stem bytea;
  agents bigint[];
BEGIN
  -- Adding 0 to the registry makes the planner look interests up by name.
  FOREACH stem IN ARRAY p_stems LOOP
    -- Every event of the kind breaks an interest that the stem starts with.
    agents := agents || ARRAY(
      SELECT agent FROM muster_interest
      WHERE name = ANY (ARRAY(SELECT substr(stem, 1, generate_series(1, length(stem))))) AND registry + 0 = p_registry
        AND (p_has_deletes OR NOT only_deletes));
    -- A stem that is a whole name is the start of no other.
    CONTINUE WHEN get_byte(stem, length(stem) - 1) = 255 AND length(stem) > 1;
    -- Some event may break an interest that starts with the stem. Of a spooled batch, that is taken for granted.
    agents := agents || ARRAY(
      WITH longer AS MATERIALIZED (
        SELECT agent, name FROM muster_interest
        WHERE name > stem AND name <= stem || decode('ff', 'hex') AND registry + 0 = p_registry
          AND (p_has_deletes OR NOT only_deletes))
      SELECT agent FROM longer WHERE p_spooled > 0 OR name IN (
        SELECT substr(header || decode('ff', 'hex'), 1 + @header.kind@, size)
        FROM unnest(p_headers) header, (SELECT DISTINCT length(name) AS size FROM longer) sizes));
  END LOOP;
  agents := array_remove(agents, p_agent);
  IF cardinality(agents) > 0 THEN
    PERFORM pg_notify(format('muster_%s_%s', p_registry, agent), '') FROM (SELECT DISTINCT unnest(agents) AS agent) a;
  END IF;
  RETURN cardinality(agents) > 0;
END $$;

-- Gives the head if no event after p_after breaks an interest, and else -1. It also gives -1 if there are many.
CREATE OR REPLACE FUNCTION muster_quiet_until(p_registry bigint, p_server timestamptz, p_after bigint,
                                              p_records bytea[], p_prefixes bytea[]) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
DECLARE
  ignored boolean := @schema@.muster_enter(p_server);
  head bigint := coalesce((SELECT last_revision FROM muster_head_of(p_registry)), 0);
BEGIN
  IF head = p_after THEN
    RETURN head;
  ELSIF head - p_after NOT BETWEEN 0 AND @page_rows@
        OR muster_breaks(p_registry, p_after, '{}', p_records, p_prefixes, '{}') THEN
    RETURN -1;
  END IF;
  RETURN head;
END $$;

-- For an agent that gets no notifications, and has been told of nothing up to p_checked. It replies with what
-- muster_quiet_until gives, and then with a page if that is -1.
CREATE OR REPLACE PROCEDURE muster_poll(
  p_registry bigint, p_agent bigint, p_epoch bigint, p_server timestamptz, p_after bigint, p_nonce bigint,
  p_page_events bigint, p_page_bytes bigint, p_checked bigint, p_records bytea[], p_prefixes bytea[],
  INOUT reply bytea DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
  quiet_until bigint := @schema@.muster_quiet_until(p_registry, p_server, p_checked, p_records, p_prefixes);
BEGIN
  IF quiet_until < 0 THEN
    CALL @schema@.muster_read(p_registry, p_agent, p_epoch, p_server, p_after, 0, p_page_events, p_page_bytes, reply);
  END IF;
  reply := record_send(ROW(quiet_until, reply));
END $$;
