-- Moving the checkpoint and pruning the log. One step takes on about p_max_events events, and a bounded size.

-- Finds the end of a step that starts after p_after. It stops before any chunk that is past p_limit. It also stops
-- before one that is from p_cutoff_ms or later, unless the running total before it is under p_excess_bytes.
CREATE OR REPLACE FUNCTION muster_step(
  p_registry bigint, p_after bigint, p_limit bigint, p_cutoff_ms bigint, p_excess_bytes bigint, p_max_events bigint,
  OUT goal bigint, OUT events bigint, OUT more boolean) LANGUAGE plpgsql STABLE AS $$
DECLARE
  chunk record;
  size bigint := 0;
BEGIN
  goal := p_after;
  events := 0;
  more := false;
  FOR chunk IN SELECT first_revision, last_revision, time_ms, bytes, total_bytes FROM muster_log
               WHERE registry = p_registry AND last_revision > p_after ORDER BY last_revision LOOP
    EXIT WHEN chunk.last_revision > p_limit
              OR chunk.time_ms >= p_cutoff_ms AND chunk.total_bytes - chunk.bytes >= p_excess_bytes;
    more := events >= p_max_events OR size >= @compaction_bytes@;
    EXIT WHEN more;
    goal := chunk.last_revision;
    events := events + chunk.last_revision - chunk.first_revision + 1;
    size := size + chunk.bytes;
  END LOOP;
END $$;

-- Deletes records up to a bounded size, since a few small events can delete a gigabyte. It says whether that was all.
-- The checkpoint can lack a record before it has reached the delete, because whoever reads it replays the log.
CREATE OR REPLACE FUNCTION muster_delete_records(p_registry bigint, p_names bytea[]) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
  done boolean;
BEGIN
  -- OFFSET 0 leaves the planner no quadratic choice.
  WITH found AS (
    SELECT place, sum(size) OVER (ROWS UNBOUNDED PRECEDING) <= @compaction_bytes@ AS fits
    FROM unnest(p_names) name, LATERAL (
      SELECT ctid AS place, length(value) AS size FROM muster_record
      WHERE (registry, kind, key) = (p_registry, get_byte(name, 0)::smallint, substr(name, 2)) OFFSET 0) r
  ), deleted AS (DELETE FROM muster_record WHERE ctid = ANY (ARRAY(SELECT place FROM found WHERE fits)))
  SELECT NOT EXISTS (SELECT FROM found WHERE NOT fits) INTO done;
  RETURN done;
END $$;

-- Applies a range of the log to muster_record, and counts the keys in it. It gives NULL if it has to be called again.
CREATE OR REPLACE FUNCTION muster_apply(p_registry bigint, p_after bigint, p_goal bigint) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
  keys record;
BEGIN
  -- This reads only the headers, so that most values which were overwritten or deleted are never read. Of each key it
  -- takes the writes since the last delete. The arrays for the keys that have any are in the order of `revisions`.
  SELECT count(*), array_agg(name) FILTER (WHERE deleted > 0) AS deleted,
         array_agg(DISTINCT chunk) FILTER (WHERE writes > 0) AS chunks,
         array_agg(revision) FILTER (WHERE writes > 0) AS revisions,
         array_agg(writes) FILTER (WHERE writes > 0) AS writes,
         array_agg(first[1]) FILTER (WHERE writes > 0) AS created,
         array_agg(first[2]) FILTER (WHERE writes > 0) AS created_ms
  INTO keys FROM (
    SELECT name, deleted, max(revision) AS revision, max(chunk) AS chunk,
           count(*) FILTER (WHERE revision > deleted) AS writes,
           min(ARRAY[revision, time_ms]) FILTER (WHERE revision > deleted) AS first
    FROM (SELECT chunk, revision, time_ms, substr(header, 1 + @header.kind@) AS name,
                 max(CASE get_byte(header, @header.action@) WHEN @delete@ THEN revision ELSE 0 END)
                   OVER (PARTITION BY substr(header, 1 + @header.kind@)) AS deleted
          FROM (SELECT last_revision AS chunk, time_ms, generate_series(first_revision, last_revision) AS revision,
                       unnest(headers) AS header
                FROM muster_chunk
                WHERE registry = p_registry AND last_revision > p_after AND last_revision <= p_goal) events) named
    GROUP BY name, deleted ORDER BY revision) latest;

  IF keys.deleted IS NOT NULL AND NOT muster_delete_records(p_registry, keys.deleted) THEN
    RETURN NULL;
  END IF;
  INSERT INTO muster_record AS r
  SELECT p_registry, revision, time_ms, owner, kind, key, value, detail, author, keys.created[place],
         keys.created_ms[place], keys.writes[place]
  FROM unnest(keys.chunks) c, LATERAL (
    SELECT *, width_bucket(revision, keys.revisions) AS place FROM muster_event
    WHERE registry = p_registry AND chunk = c AND keys.revisions[width_bucket(revision, keys.revisions)] = revision
    OFFSET 0) e
  ON CONFLICT (registry, kind, key) DO UPDATE
  SET revision = excluded.revision, time_ms = excluded.time_ms, owner = excluded.owner, value = excluded.value,
      detail = excluded.detail, author = excluded.author, created = coalesce(r.created, r.revision),
      created_ms = coalesce(r.created_ms, r.time_ms), version = r.version + excluded.version;
  RETURN keys.count;
END $$;

-- Deletes the chunks from p_from to before p_to, and gives their space and about how many rows held them.
CREATE OR REPLACE FUNCTION muster_prune(p_registry bigint, p_from bigint, p_to bigint, OUT size bigint, OUT rows bigint)
LANGUAGE plpgsql AS $$
BEGIN
  size := 0;
  rows := 0;
  IF p_from = p_to THEN
    RETURN;
  END IF;
  DELETE FROM muster_flushed WHERE registry = p_registry AND revision >= p_from AND revision < p_to;
  DELETE FROM muster_reservation WHERE registry = p_registry AND head >= p_from AND head < p_to;
  WITH chunks AS (DELETE FROM muster_log
                  WHERE registry = p_registry AND last_revision >= p_from AND last_revision < p_to
                  RETURNING piece, bytes),
       pieces AS (DELETE FROM muster_piece WHERE piece = ANY (ARRAY(SELECT piece FROM chunks WHERE piece IS NOT NULL)))
  SELECT coalesce(sum(bytes), 0), coalesce(sum(CASE WHEN bytes > 8300 THEN bytes / 2048 ELSE 1 END), 0)
  INTO size, rows FROM chunks;
END $$;

-- How many rows of all namespaces' logs are deleted and not yet vacuumed. The second term has this backend's latest
-- deletes, which it has yet to report.
CREATE OR REPLACE FUNCTION muster_dead_rows() RETURNS numeric LANGUAGE plpgsql AS $$
BEGIN
  RETURN (SELECT sum(pg_stat_get_dead_tuples(heap) + pg_stat_get_xact_tuples_deleted(heap))
          FROM pg_class, unnest(ARRAY[oid, reltoastrelid]) heap
          WHERE oid IN ('muster_log'::regclass, 'muster_piece'::regclass));
END $$;

-- Replies with whether there is more to do, and how many events were applied to how many records. Its commit is
-- durable, so that the checkpoint never shows a commit that is still on its way to the disk.
CREATE OR REPLACE PROCEDURE muster_compact(
  p_registry bigint, p_agent bigint, p_epoch bigint, p_server timestamptz, p_cutoff_ms bigint, p_keep_bytes bigint,
  p_max_events bigint, p_expected_agents bigint[], p_expected_counts bigint[], INOUT reply bytea DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
  was record;
  advanced record;
  pruned record;
  deleted record;
  still_dead numeric := 1;
  records bigint := 0;
BEGIN
  CALL @schema@.muster_begin(p_registry, p_agent, p_server, true);
  PERFORM set_config('enable_sort', 'off', true), set_config('work_mem', '32MB', true);
  reply := record_send(ROW(false, 0, 0));
  SELECT * INTO was FROM muster_checkpoint
  WHERE registry = p_registry AND generation = (SELECT generation FROM muster_checkpoint_of(p_registry))
  FOR UPDATE SKIP LOCKED;
  IF FOUND THEN
    advanced := muster_step(p_registry, was.revision, NULL, NULL, NULL, p_max_events);
    BEGIN
      IF advanced.events > 0 THEN
        records := muster_apply(p_registry, was.revision, advanced.goal);
      END IF;
      advanced.more := advanced.more OR records IS NULL;
    EXCEPTION WHEN disk_full THEN
      -- Pruning must go on, since it is what makes room.
      records := NULL;
      advanced.more := false;
    END;
    IF records IS NULL THEN
      advanced.goal := was.revision;
      advanced.events := 0;
    END IF;

    -- The server counts dead rows for all namespaces together, and only roughly. So this namespace's are taken to be
    -- all that it has pruned, but never more than twice that count.
    IF was.dead_rows > 0 THEN
      still_dead := least(1, 2 * muster_dead_rows() / was.dead_rows);
    END IF;
    pruned := muster_step(p_registry, was.oldest, advanced.goal, p_cutoff_ms,
                          (SELECT total_bytes FROM muster_head_of(p_registry)) - p_keep_bytes, p_max_events);
    deleted := muster_prune(p_registry, was.oldest, pruned.goal);
    UPDATE muster_checkpoint
    SET revision = advanced.goal, oldest = pruned.goal, steps = steps + 1, generation = (steps + 1) / @generation@,
        dead_rows = dead_rows * still_dead + deleted.rows, dead_bytes = dead_bytes * still_dead + deleted.size
    WHERE registry = p_registry AND generation = was.generation
      AND (advanced.events + pruned.events > 0 OR still_dead < 1);
    reply := record_send(ROW(advanced.more OR pruned.more, advanced.events, records));
  END IF;

  FOR i IN 1 .. cardinality(p_expected_agents) LOOP
    CONTINUE WHEN NOT muster_lock_if_silent(p_registry, p_expected_agents[i], p_expected_counts[i]);
    DELETE FROM muster_agent WHERE registry = p_registry AND agent = p_expected_agents[i];
    DELETE FROM muster_last_heartbeat WHERE registry = p_registry AND agent = p_expected_agents[i];
    DELETE FROM muster_interest WHERE registry = p_registry AND agent = p_expected_agents[i];
    CALL muster_drop_spool(p_registry, p_expected_agents[i], 0);
  END LOOP;
  COMMIT;
END $$;
