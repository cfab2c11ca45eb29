-- Moving the checkpoint and pruning the log. One step takes on about p_max_events events, and a bounded size.

-- Finds the end of a step that starts after p_after. It stops before any chunk that is past p_limit, or is from
-- p_cutoff_ms or later.
CREATE OR REPLACE FUNCTION muster_step(p_registry bigint, p_after bigint, p_limit bigint, p_cutoff_ms bigint,
                                       p_max_events bigint, OUT goal bigint, OUT events bigint, OUT more boolean)
LANGUAGE plpgsql STABLE AS $$
DECLARE
  chunk record;
  bytes bigint := 0;
BEGIN
  goal := p_after;
  events := 0;
  more := false;
  FOR chunk IN SELECT first_revision, last_revision, time_ms, pg_column_size(headers) + length(bodies) AS size
               FROM muster_log WHERE registry = p_registry AND last_revision > p_after ORDER BY last_revision LOOP
    EXIT WHEN chunk.last_revision > p_limit OR chunk.time_ms >= p_cutoff_ms;
    more := events >= p_max_events OR bytes >= @compaction_bytes@;
    EXIT WHEN more;
    goal := chunk.last_revision;
    events := events + chunk.last_revision - chunk.first_revision + 1;
    bytes := bytes + chunk.size;
  END LOOP;
END $$;

-- Applies to muster_record the last event of each key in a range of the log, and counts those keys.
CREATE OR REPLACE FUNCTION muster_apply(p_registry bigint, p_after bigint, p_goal bigint) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
  revisions bigint[];
  chunks bigint[];
BEGIN
  -- This reads only the keys, so that most values which were overwritten are never read.
  SELECT array_agg(revision), array_agg(DISTINCT chunk) INTO revisions, chunks
  FROM (SELECT max(revision) AS revision, max(chunk) AS chunk
        FROM (SELECT last_revision AS chunk, generate_series(first_revision, last_revision) AS revision,
                     unnest(headers) AS header
              FROM muster_log WHERE registry = p_registry AND last_revision > p_after AND last_revision <= p_goal) e
        GROUP BY substr(header, 1 + @header.kind@)) latest;

  -- Subqueries in place of joins leave the planner no quadratic choice.
  WITH latest AS MATERIALIZED (
    SELECT e.* FROM unnest(chunks) c, LATERAL (
      SELECT * FROM muster_event WHERE registry = p_registry AND chunk = c OFFSET 0) e
    WHERE (revision IN (SELECT unnest(revisions))) IS TRUE
  ), deleted AS (
    DELETE FROM muster_record WHERE ctid = ANY (ARRAY(
      SELECT (SELECT ctid FROM muster_record r WHERE (r.registry, r.kind, r.key) = (p_registry, l.kind, l.key))
      FROM latest l WHERE action = @delete@))
  )
  INSERT INTO muster_record
  SELECT p_registry, revision, time_ms, owner, kind, key, value, detail, author FROM latest WHERE action <> @delete@
  ON CONFLICT (registry, kind, key) DO UPDATE
  SET revision = excluded.revision, time_ms = excluded.time_ms, owner = excluded.owner, value = excluded.value,
      detail = excluded.detail, author = excluded.author;
  RETURN cardinality(revisions);
END $$;

-- Replies with whether there is more to do, and how many events were applied to how many records. Its commit is
-- durable, so that the checkpoint never shows a commit that is still on its way to the disk.
CREATE OR REPLACE PROCEDURE muster_compact(
  p_registry bigint, p_agent bigint, p_epoch bigint, p_cutoff_ms bigint, p_max_events bigint,
  p_expected_agents bigint[], p_expected_counts bigint[], INOUT reply bytea DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
  was record;
  advanced record;
  pruned record;
  records bigint := 0;
BEGIN
  CALL @schema@.muster_begin(true);
  PERFORM set_config('enable_sort', 'off', true), set_config('work_mem', '32MB', true);
  reply := record_send(ROW(false, 0, 0));
  SELECT revision, oldest INTO was FROM muster_checkpoint WHERE registry = p_registry FOR NO KEY UPDATE SKIP LOCKED;
  IF FOUND THEN
    advanced := muster_step(p_registry, was.revision, NULL, NULL, p_max_events);
    IF advanced.events > 0 THEN
      records := muster_apply(p_registry, was.revision, advanced.goal);
    END IF;
    pruned := muster_step(p_registry, was.oldest, advanced.goal, p_cutoff_ms, p_max_events);
    DELETE FROM muster_log WHERE registry = p_registry AND last_revision >= was.oldest AND last_revision < pruned.goal;
    UPDATE muster_checkpoint SET revision = advanced.goal, oldest = pruned.goal
    WHERE registry = p_registry AND advanced.events + pruned.events > 0;
    reply := record_send(ROW(advanced.more OR pruned.more, advanced.events, records));
  END IF;

  FOR i IN 1 .. cardinality(p_expected_agents) LOOP
    PERFORM FROM muster_agent WHERE registry = p_registry AND agent = p_expected_agents[i]
    AND heartbeat_count = p_expected_counts[i] FOR UPDATE SKIP LOCKED;
    CONTINUE WHEN NOT FOUND;
    DELETE FROM muster_agent WHERE registry = p_registry AND agent = p_expected_agents[i];
    DELETE FROM muster_spool WHERE registry = p_registry AND agent = p_expected_agents[i];
  END LOOP;
  COMMIT;
END $$;
