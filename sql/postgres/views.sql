-- The big-endian number in the four bytes from `at` on.
CREATE OR REPLACE FUNCTION muster_number(bytes bytea, at integer) RETURNS integer LANGUAGE sql IMMUTABLE AS $$
  SELECT ((get_byte(bytes, at) << 8 | get_byte(bytes, at + 1)) << 8 | get_byte(bytes, at + 2)) << 8
         | get_byte(bytes, at + 3)
$$;

-- The log's chunks, each with its contents wherever they are kept.
CREATE OR REPLACE VIEW muster_chunk AS
SELECT registry, first_revision, last_revision, batch, time_ms,
       coalesce(headers, (SELECT headers FROM muster_piece WHERE piece = l.piece)) AS headers,
       coalesce(bodies, (SELECT bodies FROM muster_piece WHERE piece = l.piece)) AS bodies
FROM muster_log l;

-- The log, with a row for each event. The first chunk may begin before the checkpoint's `oldest`. Appending nothing to
-- `bodies` makes the server fetch it once for the chunk, and not once for each event. The LIMIT cuts nothing off. It
-- lowers the planner's guess of a thousand events in each chunk, which would set off JIT.
CREATE OR REPLACE VIEW muster_event AS
SELECT registry, last_revision AS chunk, revision, time_ms, get_byte(header, @header.action@) AS action,
       muster_number(header, @header.owner@)::bigint << 32
         | (muster_number(header, @header.owner@ + 4) & x'ffffffff'::bigint) AS owner,
       get_byte(header, @header.kind@)::smallint AS kind, substr(header, 1 + @header.key@) AS key,
       substr(fetched, 1 + muster_number(header, @header.value_at@),
              muster_number(header, @header.value_size@)) AS value,
       substr(fetched, 1 + muster_number(header, @header.value_at@) + muster_number(header, @header.value_size@),
              muster_number(header, @header.detail_size@)) AS detail,
       substr(fetched, 1 + muster_number(header, @header.author_at@),
              muster_number(header, @header.author_size@)) AS author
FROM muster_chunk, LATERAL (
  SELECT generate_series(first_revision, last_revision) AS revision, unnest(headers) AS header, fetched
  FROM (SELECT bodies || ''::bytea AS fetched OFFSET 0) whole
  LIMIT last_revision - first_revision + 1) events;

-- Bytes as text: with escapes if they are not UTF-8, or if the database's encoding cannot hold them.
CREATE OR REPLACE FUNCTION muster_text(bytes bytea) RETURNS text LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
  RETURN convert_from(bytes, 'UTF8');
EXCEPTION WHEN character_not_in_repertoire OR untranslatable_character THEN
  RETURN encode(bytes, 'escape');
END $$;

-- A stored object, or NULL if this database cannot take it apart.
CREATE OR REPLACE FUNCTION muster_json(bytes bytea) RETURNS jsonb LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
  RETURN nullif(convert_from(bytes, 'UTF8'), '')::jsonb;
EXCEPTION WHEN data_exception THEN
  RETURN NULL;
END $$;

-- Every record as it is now: the checkpoint, overlaid with the log after it.
CREATE OR REPLACE VIEW muster_present AS
SELECT muster_text(namespace) AS namespace, registry, kind, key, value, revision, nullif(owner, 0) AS session_id,
       to_timestamp(time_ms / 1000.0) AS written_at, muster_json(detail) AS detail, muster_json(author) AS author,
       muster_json(author)->>'name' AS client_name, muster_json(author)->>'host' AS host,
       (muster_json(author)->>'uid')::bigint AS uid, (muster_json(author)->>'pid')::bigint AS pid,
       created_revision, version
FROM (
  SELECT *, max(revision) OVER versions AS latest, min(created) OVER versions AS created_revision,
         (sum(writes) OVER versions)::bigint AS version
  FROM (
    SELECT *, max(CASE action WHEN @delete@ THEN revision ELSE 0 END) OVER (PARTITION BY registry, kind, key) AS deleted
    FROM (
      SELECT registry, kind, key, value, detail, author, owner, revision, time_ms, @add@ AS action,
             coalesce(created, revision) AS created, version AS writes FROM muster_record
      UNION ALL
      SELECT e.* FROM muster_checkpoint c, LATERAL (
        SELECT registry, kind, key, value, detail, author, owner, revision, time_ms, action, revision, 1::bigint
        FROM muster_event WHERE registry = c.registry AND chunk > c.revision OFFSET 0) e
    ) events
  ) marked
  WHERE revision > deleted
  WINDOW versions AS (PARTITION BY registry, kind, key)
) since_delete JOIN muster_counter USING (registry)
WHERE revision = latest;

-- The four views below are for people. They show no session's secret.

CREATE OR REPLACE VIEW muster_data AS
SELECT namespace, muster_text(key) AS data_key, value AS data_value, muster_text(value) AS data_text, revision,
       session_id, written_at, client_name, host, uid, pid, created_revision, version,
       to_timestamp(substring((detail->'expires_ms')::text FROM '^[0-9]{1,15}$')::bigint / 1000.0) AS expires_at
FROM muster_present WHERE kind = @data@;

-- A contender holds the lock if all that are ahead of it have its limit and mode, and unless it is shared, are fewer than
-- that limit. A limit that cannot be read counts as 0. is_granted in agent/core/model/lock_table.h has the same rule.
CREATE OR REPLACE VIEW muster_lock AS
SELECT namespace, muster_text(lock_key) AS lock_key, row_number() OVER queue AS place,
       CASE WHEN shared THEN 1 ELSE row_number() OVER queue END <= lock_limit
         AND min(lock_limit) OVER queue = max(lock_limit) OVER queue
         AND bool_and(shared) OVER queue = bool_or(shared) OVER queue
         AND (revision > paused_at) IS NOT TRUE AS held,
       revision AS token, lock_limit, muster_text(value) AS lock_text, session_id, written_at,
       client_name, host, uid, pid, shared
FROM (SELECT *, substr(key, 1, greatest(length(key) - @lock_suffix_bytes@, 0)) AS lock_key,
             coalesce(substring((detail->'limit')::text FROM '^[0-9]{1,18}$')::bigint, 0) AS lock_limit,
             coalesce(detail->'shared' = 'true', false) AS shared
      FROM muster_present WHERE kind = @lock@) contenders
LEFT JOIN (SELECT registry, revision AS paused_at FROM muster_present WHERE kind = @marker@ AND key = '@pause_key@')
  pauses USING (registry)
WINDOW queue AS (PARTITION BY registry, lock_key ORDER BY revision);

CREATE OR REPLACE VIEW muster_client_heartbeat AS
SELECT namespace, session_id, client_name, s.host, uid, s.pid, (detail->>'timeout_ms')::bigint AS timeout_ms,
       coalesce((detail->>'evicted')::boolean, false) AS evicted,
       (detail->>'agent')::bigint AS agent, to_timestamp(a.heartbeat_ms / 1000.0) AS last_heartbeat_at
FROM muster_present s
LEFT JOIN muster_last_heartbeat a ON a.registry = s.registry AND a.agent = (detail->>'agent')::bigint
WHERE kind = @session@;

CREATE OR REPLACE VIEW muster_data_change_event AS
SELECT muster_text(namespace) AS namespace, e.revision,
       CASE action WHEN @add@ THEN 'add' WHEN @update@ THEN 'update' WHEN @delete@ THEN 'delete' END AS event_type,
       muster_text(key) AS data_key, known AS data_value, muster_text(known) AS data_text,
       nullif(owner, 0) AS session_id, to_timestamp(time_ms / 1000.0) AS written_at,
       muster_json(author)->>'name' AS client_name, muster_json(author)->>'host' AS host,
       (muster_json(author)->>'uid')::bigint AS uid, (muster_json(author)->>'pid')::bigint AS pid,
       CASE WHEN detail <> '' THEN muster_json(detail)->>'cause' END AS cause
FROM (SELECT *, CASE WHEN detail NOT LIKE '@value_omitted@%' THEN value END AS known FROM muster_event) e
JOIN muster_counter USING (registry) JOIN muster_checkpoint c USING (registry)
WHERE kind = @data@ AND e.revision >= c.oldest;
