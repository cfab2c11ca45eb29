-- Every record as it is now: the checkpoint, overlaid with the log after it.
DROP VIEW IF EXISTS muster_present;
CREATE VIEW muster_present AS
SELECT CAST(namespace AS TEXT) AS namespace, registry, kind, key, value, revision, nullif(owner, 0) AS session_id,
       strftime('%Y-%m-%d %H:%M:%f', time_ms / 1000.0, 'unixepoch') AS written_at,
       nullif(CAST(detail AS TEXT), '') AS detail, created_revision, version,
       json_extract(writer, '$.name') AS client_name, json_extract(writer, '$.host') AS host,
       json_extract(writer, '$.uid') AS uid, json_extract(writer, '$.pid') AS pid
FROM (
  SELECT *, CAST(author AS TEXT) AS writer, max(revision) OVER versions AS latest,
         min(created) OVER versions AS created_revision, sum(writes) OVER versions AS version
  FROM (
    SELECT *, max(iif(action = @delete@, revision, 0)) OVER (PARTITION BY registry, kind, key) AS deleted
    FROM (
      SELECT registry, kind, key, value, detail, author, owner, revision, time_ms, @add@ AS action, created,
             version AS writes FROM muster_record
      UNION ALL
      SELECT registry, kind, key, value, detail, author, owner, revision, time_ms, action, revision, 1
      FROM muster_counter CROSS JOIN muster_log USING (registry) WHERE revision > checkpoint))
  WHERE revision > deleted
  WINDOW versions AS (PARTITION BY registry, kind, key)
) JOIN muster_counter USING (registry)
WHERE revision = latest;

-- The four views below are for people. They show no session's secret. Times are in UTC.

DROP VIEW IF EXISTS muster_data;
CREATE VIEW muster_data AS
SELECT namespace, CAST(key AS TEXT) AS data_key, value AS data_value, CAST(value AS TEXT) AS data_text, revision,
       session_id, written_at, client_name, host, uid, pid, created_revision, version,
       strftime('%Y-%m-%d %H:%M:%f', json_extract(detail, '$.expires_ms') / 1000.0, 'unixepoch') AS expires_at
FROM muster_present WHERE kind = @data@;

-- A contender holds the lock if all that are ahead of it have its limit and mode, and unless it is shared, are fewer than
-- that limit. A limit that cannot be read counts as 0. is_granted in agent/core/model/lock_table.h has the same rule.
DROP VIEW IF EXISTS muster_lock;
CREATE VIEW muster_lock AS
SELECT namespace, lock_key, row_number() OVER queue AS place,
       iif(shared, 1, row_number() OVER queue) <= lock_limit
         AND min(lock_limit) OVER queue = max(lock_limit) OVER queue AND min(shared) OVER queue = max(shared) OVER queue
         AND NOT EXISTS (SELECT 1 FROM muster_present pause
                         WHERE pause.registry = contender.registry AND pause.kind = @marker@
                           AND pause.key = CAST('@pause_key@' AS BLOB) AND pause.revision < contender.revision) AS held,
       revision AS token, lock_limit, CAST(value AS TEXT) AS lock_text, session_id, written_at,
       client_name, host, uid, pid, shared
FROM (SELECT *, CAST(substr(key, 1, length(key) - @lock_suffix_bytes@) AS TEXT) AS lock_key,
             CASE json_type(detail, '$.limit') WHEN 'integer' THEN max(json_extract(detail, '$.limit'), 0) ELSE 0 END
               AS lock_limit,
             json_type(detail, '$.shared') IS 'true' AS shared
      FROM muster_present WHERE kind = @lock@) contender
WINDOW queue AS (PARTITION BY registry, lock_key ORDER BY revision);

DROP VIEW IF EXISTS muster_client_heartbeat;
CREATE VIEW muster_client_heartbeat AS
SELECT namespace, session_id, client_name, s.host, uid, s.pid,
       json_extract(detail, '$.timeout_ms') AS timeout_ms, coalesce(json_extract(detail, '$.evicted'), 0) AS evicted,
       json_extract(detail, '$.agent') AS agent,
       strftime('%Y-%m-%d %H:%M:%f', a.heartbeat_ms / 1000.0, 'unixepoch') AS last_heartbeat_at
FROM muster_present s LEFT JOIN muster_agent a ON a.registry = s.registry AND a.agent = json_extract(detail, '$.agent')
WHERE kind = @session@;

DROP VIEW IF EXISTS muster_data_change_event;
CREATE VIEW muster_data_change_event AS
SELECT CAST(namespace AS TEXT) AS namespace, revision,
       CASE action WHEN @add@ THEN 'add' WHEN @update@ THEN 'update' WHEN @delete@ THEN 'delete' END AS event_type,
       CAST(key AS TEXT) AS data_key, known AS data_value, CAST(known AS TEXT) AS data_text,
       nullif(owner, 0) AS session_id, strftime('%Y-%m-%d %H:%M:%f', time_ms / 1000.0, 'unixepoch') AS written_at,
       json_extract(writer, '$.name') AS client_name, json_extract(writer, '$.host') AS host,
       json_extract(writer, '$.uid') AS uid, json_extract(writer, '$.pid') AS pid,
       iif(json_valid(facts), json_extract(facts, '$.cause'), NULL) AS cause
FROM (SELECT *, CAST(author AS TEXT) AS writer, CAST(detail AS TEXT) AS facts,
             iif(CAST(detail AS TEXT) LIKE '@value_omitted@%', NULL, value) AS known
      FROM muster_log WHERE kind = @data@) JOIN muster_counter USING (registry);
