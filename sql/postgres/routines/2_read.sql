-- Reading the log and the checkpoint.

-- A page of the log: the first chunks that have events after p_after and up to `goal`, which is p_goal or else the
-- head. The function is STABLE, so that all of it comes from one snapshot.
CREATE OR REPLACE FUNCTION muster_page(
  p_registry bigint, p_after bigint, p_goal bigint, OUT head bigint, OUT oldest bigint, OUT start_batch bigint,
  OUT now_ms bigint, OUT goal bigint, OUT chunks bytea[], OUT durability text, OUT needs_flush boolean)
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_indexscan = on SET jit = off AS $$
DECLARE
  chunk record;
  events bigint := 0;
  bytes bigint := 0;
BEGIN
  SELECT n.head, c.oldest, n.head_batch, muster_now_ms(), least(n.head, p_goal), muster_durability(),
         n.head <> p_after AND (n.needs_flush OR current_setting('synchronous_standby_names') <> '')
  INTO head, oldest, start_batch, now_ms, goal, durability, needs_flush
  FROM muster_counter n, muster_checkpoint c
  WHERE n.registry = p_registry AND c.registry = p_registry AND current_setting('transaction_read_only') = 'off';
  IF head = p_after THEN
    RETURN;
  ELSIF NOT FOUND THEN
    RAISE 'the server has turned read-only, or has lost the namespace';
  END IF;

  start_batch := 0;
  FOR chunk IN SELECT * FROM muster_log WHERE registry = p_registry AND last_revision >= greatest(p_after, oldest)
               ORDER BY last_revision LOOP
    IF p_after >= greatest(chunk.first_revision, oldest) THEN
      start_batch := chunk.batch;
      CONTINUE WHEN chunk.last_revision = p_after;
    END IF;
    EXIT WHEN chunk.last_revision > goal;
    chunks := chunks || record_send(chunk);
    events := events + chunk.last_revision - greatest(chunk.first_revision - 1, p_after);
    bytes := bytes + length(chunks[cardinality(chunks)]);
    EXIT WHEN events >= @page_rows@ OR bytes >= @page_bytes@;
  END LOOP;
END $$;

CREATE OR REPLACE PROCEDURE muster_read(p_registry bigint, p_agent bigint, p_epoch bigint, p_after bigint,
                                        p_nonce bigint, INOUT reply bytea DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
  page record := @schema@.muster_page(p_registry, p_after, NULL);
BEGIN
  reply := record_send(page);
  IF page.needs_flush THEN
    CALL @schema@.muster_flush(p_registry, p_agent);
  END IF;
END $$;

-- Replies with the checkpoint's position and a page of its records, with one record more if there is one.
CREATE OR REPLACE PROCEDURE muster_scan(p_registry bigint, p_agent bigint, p_epoch bigint, p_kind bigint, p_key bytea,
                                        INOUT reply bytea DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
  CALL @schema@.muster_begin(false);
  PERFORM set_config('enable_sort', 'off', true), set_config('work_mem', '32MB', true);
  SELECT record_send(ROW(
    c.revision, (SELECT batch FROM muster_log WHERE registry = p_registry AND last_revision = c.revision), ARRAY(
      SELECT record_send(ROW(kind, key, value, detail, owner, author, revision, time_ms))
      FROM (SELECT *, sum(length(key) + length(value) + length(detail))
                      OVER (ORDER BY kind, key ROWS BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING) AS bytes
            FROM muster_record WHERE registry = p_registry AND (kind, key) > (p_kind::smallint, p_key)
            ORDER BY kind, key LIMIT @page_rows@ + 1) page
      WHERE coalesce(bytes, 0) < @page_bytes@)))
  INTO STRICT reply FROM muster_checkpoint c WHERE registry = p_registry;
  COMMIT;
  CALL @schema@.muster_flush(p_registry, p_agent);
END $$;
