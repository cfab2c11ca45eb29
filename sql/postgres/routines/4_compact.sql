-- Housekeeping. A share ends after about p_stride events or 32 MiB.

-- Where a share that starts after p_after ends, short of any chunk that is past p_limit or from p_cutoff_ms or later.
CREATE OR REPLACE FUNCTION muster_share(p_registry bigint, p_after bigint, p_limit bigint, p_cutoff_ms bigint, p_stride bigint,
                             OUT goal bigint, OUT events bigint, OUT more boolean)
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
    more := events >= p_stride OR bytes >= 33554432;
    EXIT WHEN more;
    goal := chunk.last_revision;
    events := events + chunk.last_revision - chunk.first_revision + 1;
    bytes := bytes + chunk.size;
  END LOOP;
END $$;

-- Applies to muster_record the last event of each key in a stretch of the log, and counts them.
CREATE OR REPLACE FUNCTION muster_fold(p_registry bigint, p_after bigint, p_goal bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  revisions bigint[];
  chunks bigint[];
BEGIN
  -- Keys alone, so that values which were overwritten are mostly never read.
  SELECT array_agg(revision), array_agg(DISTINCT chunk) INTO revisions, chunks
  FROM (SELECT max(revision) AS revision, max(chunk) AS chunk
        FROM (SELECT last_revision AS chunk, generate_series(first_revision, last_revision) AS revision,
                     unnest(headers) AS head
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

-- The transaction of muster_tidy.
CREATE OR REPLACE FUNCTION muster_try_tidy(p_registry bigint, p_cutoff_ms bigint, p_stride bigint, p_agents bigint[],
                                p_beats bigint[], OUT more boolean, OUT events bigint, OUT records bigint)
LANGUAGE plpgsql SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET enable_bitmapscan = off SET enable_indexscan = on SET enable_sort = off SET jit = off SET work_mem = '32MB' AS $$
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
    PERFORM FROM muster_agent WHERE registry = p_registry AND agent = p_agents[i] AND heartbeat_count = p_beats[i]
    FOR UPDATE SKIP LOCKED;
    CONTINUE WHEN NOT FOUND;
    DELETE FROM muster_agent WHERE registry = p_registry AND agent = p_agents[i];
    DELETE FROM muster_spool WHERE registry = p_registry AND agent = p_agents[i];
  END LOOP;
END $$;

-- It is durable so that the checkpoint never shows a commit that is still on its way to the disk.
CREATE OR REPLACE PROCEDURE muster_tidy(p_registry bigint, p_cutoff_ms bigint, p_stride bigint, p_agents bigint[],
                             p_beats bigint[], INOUT reply bytea DEFAULT NULL)
LANGUAGE plpgsql AS $$
BEGIN
  CALL @schema@.muster_begin(true);
  reply := record_send(@schema@.muster_try_tidy(p_registry, p_cutoff_ms, p_stride, p_agents, p_beats));
  COMMIT;
END $$;
