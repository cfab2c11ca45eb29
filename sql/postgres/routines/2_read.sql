-- Reading the log and the checkpoint.

-- A page of the log: the first chunks that have events after p_after and up to `goal`, which is p_goal or else the
-- head. It ends with the chunk that reaches either limit. The function is STABLE, so that all of it comes from one
-- snapshot. A caller that gives p_goal knows that to be durable.
CREATE OR REPLACE FUNCTION muster_page(
  p_registry bigint, p_server timestamptz, p_after bigint, p_goal bigint, p_page_events bigint, p_page_bytes bigint,
  OUT head bigint, OUT oldest bigint, OUT start_batch bigint, OUT now_ms bigint, OUT goal bigint, OUT chunks bytea[],
  OUT durability text, OUT needs_flush boolean)
LANGUAGE plpgsql STABLE AS $$
DECLARE
  ignored boolean := @schema@.muster_enter(p_server);
  latest record;
  start record;
  stop bigint;
BEGIN
  SELECT c.oldest, h.last_revision, h.batch, h.total_events, h.total_bytes, h.contended INTO latest
  FROM muster_checkpoint_of(p_registry) c LEFT JOIN muster_head_of(p_registry) h ON true;
  IF NOT FOUND THEN
    RAISE 'the server has lost the namespace';
  END IF;
  head := coalesce(latest.last_revision, 0);
  oldest := latest.oldest;
  start_batch := CASE WHEN head = p_after THEN latest.batch END;
  now_ms := muster_now_ms();
  goal := least(head, p_goal);
  durability := muster_durability();
  IF head <> p_after AND p_goal IS NULL THEN
    needs_flush := muster_waits_for_standby();
    IF latest.contended AND NOT needs_flush THEN
      PERFORM FROM muster_flushed WHERE registry = p_registry AND revision = head;
      needs_flush := NOT FOUND;
    END IF;
  END IF;
  IF head <= p_after THEN
    RETURN;
  END IF;

  -- The running totals say where the page ends, so that its chunks can be read in one scan.
  SELECT CASE WHEN p_after >= greatest(first_revision, oldest) THEN batch END AS batch,
         total_events - (last_revision - greatest(first_revision - 1, p_after)) + p_page_events AS full_at_events,
         total_bytes - CASE WHEN last_revision > p_after THEN bytes ELSE 0 END + p_page_bytes AS full_at_bytes
  INTO start FROM muster_chunk_at(p_registry, greatest(p_after, oldest));
  start_batch := start.batch;
  IF latest.total_events > start.full_at_events OR latest.total_bytes > start.full_at_bytes THEN
    SELECT last_revision INTO stop FROM muster_log
    WHERE registry = p_registry AND last_revision >= greatest(p_after + 1, oldest)
      AND (total_events >= start.full_at_events OR total_bytes >= start.full_at_bytes)
    ORDER BY last_revision LIMIT 1;
  END IF;
  chunks := ARRAY(
    SELECT record_send(ROW(first_revision, last_revision, batch, time_ms, headers, bodies)) FROM muster_chunk
    WHERE registry = p_registry AND last_revision BETWEEN greatest(p_after + 1, oldest) AND least(stop, goal)
    ORDER BY last_revision);
END $$;

CREATE OR REPLACE PROCEDURE muster_read(
  p_registry bigint, p_agent bigint, p_epoch bigint, p_server timestamptz, p_after bigint, p_nonce bigint,
  p_page_events bigint, p_page_bytes bigint, INOUT reply bytea DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
  page record := @schema@.muster_page(p_registry, p_server, p_after, NULL, p_page_events, p_page_bytes);
BEGIN
  reply := record_send(page);
  IF page.needs_flush THEN
    CALL @schema@.muster_flush(p_registry, p_agent, p_server);
  END IF;
END $$;

-- Replies with the checkpoint's position, whether more records follow, and a page of them.
CREATE OR REPLACE PROCEDURE muster_scan(
  p_registry bigint, p_agent bigint, p_epoch bigint, p_server timestamptz, p_kind bigint, p_key bytea,
  p_page_bytes bigint, INOUT reply bytea DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
  CALL @schema@.muster_begin(p_registry, p_agent, p_server, false);
  PERFORM set_config('enable_sort', 'off', true), set_config('work_mem', '32MB', true);
  SELECT record_send(ROW(
    c.revision, (SELECT batch FROM muster_log WHERE registry = p_registry AND last_revision = c.revision),
    more, records))
  INTO STRICT reply FROM muster_checkpoint_of(p_registry) c, (
    SELECT bool_or(NOT fits) AS more,
           array_agg(record_send(ROW(kind, key, value, detail, owner, author, revision, time_ms,
                                     coalesce(created, revision), coalesce(created_ms, time_ms), version)))
             FILTER (WHERE fits) AS records
    FROM (SELECT *, count(*) OVER earlier < @page_rows@ AND
                 coalesce(sum(length(key) + length(value) + length(detail)) OVER earlier, 0) < p_page_bytes AS fits
          FROM muster_record WHERE registry = p_registry AND (kind, key) > (p_kind::smallint, p_key)
          WINDOW earlier AS (ORDER BY kind, key ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
          ORDER BY kind, key LIMIT @page_rows@ + 1) candidates) page;
  COMMIT;
  IF @schema@.muster_waits_for_standby() THEN
    CALL @schema@.muster_flush(p_registry, p_agent, p_server);
  END IF;
END $$;
