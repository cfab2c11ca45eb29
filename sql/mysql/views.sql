-- The log, with a row for each event. agent/store/mysql/chunk.h gives the layout of the entries. Agents use this view,
-- so it does not depend on the account that made it. `record_id` stands for the kind and key in a fixed size, which
-- keeps a temporary table small enough for memory.
CREATE OR REPLACE SQL SECURITY INVOKER VIEW muster_event AS
SELECT registry, last_revision AS chunk, events, event_mask, place, last_revision - events + 1 + place AS revision,
       time_ms, @entry.action@ AS action, @entry.kind@ AS kind, @entry.owner@ AS owner, @entry.key@ AS record_key,
       SUBSTRING(@entries@, @entry.key_at@ + @entry.key_size@, @entry.detail_size@) AS detail,
       SUBSTRING(@entries@, @entry.author_at@, @entry.author_size@) AS author,
       SUBSTRING(COALESCE(b.vals, l.vals), @entry.value_at@, @entry.value_size@) AS value,
       CAST(CONCAT(CHAR(@entry.kind@, LEAST(@entry.key_size@, 65)),
                   IF(@entry.key_size@ <= 64, @entry.key@, UNHEX(SHA2(@entry.key@, 256)))) AS BINARY(66)) AS record_id
FROM muster_log l FORCE INDEX (PRIMARY) LEFT JOIN muster_body b FORCE INDEX (PRIMARY) ON b.body = l.body
STRAIGHT_JOIN muster_place FORCE INDEX (PRIMARY) ON place < events;

-- Every record as it is now: the checkpoint, overlaid with the log after it. Only the versions after a key's last
-- delete count. BETWEEN keeps the optimizer from reading the whole log, and the hash is for keys longer than
-- max_sort_length.
CREATE OR REPLACE VIEW muster_present AS
SELECT CONVERT(namespace USING utf8mb4) COLLATE utf8mb4_bin AS namespace, registry, kind, record_key, value, revision,
       NULLIF(owner, 0) AS session_id, FROM_UNIXTIME(time_ms * 0.001) AS written_at,
       NULLIF(CONVERT(detail USING utf8mb4), '') AS detail, created_revision, version,
       JSON_VALUE(writer, '$.name') AS client_name, JSON_VALUE(writer, '$.host') AS host,
       CAST(JSON_VALUE(writer, '$.uid') AS SIGNED) AS uid, CAST(JSON_VALUE(writer, '$.pid') AS SIGNED) AS pid
FROM (
  SELECT ranked.*, CONVERT(author USING utf8mb4) AS writer, FIRST_VALUE(created) OVER oldest_first AS created_revision,
         CAST(SUM(versions) OVER oldest_first AS SIGNED) AS version
  FROM (
    SELECT known.*, ROW_NUMBER() OVER newest_first AS age, SUM(action = @delete@) OVER newest_first AS deletes_since
    FROM (
      SELECT registry, kind, record_key, value, detail, author, owner, revision, time_ms, @add@ AS action,
             COALESCE(created, revision) AS created, version AS versions
      FROM muster_record UNION ALL
      SELECT e.registry, kind, record_key, value, detail, author, owner, e.revision, time_ms, action, e.revision, 1
      FROM muster_checkpoint c STRAIGHT_JOIN muster_event e
        ON e.registry BETWEEN c.registry AND c.registry + 0 AND e.chunk > c.revision AND e.revision > c.revision
    ) known WINDOW newest_first AS (PARTITION BY registry, kind, SHA2(record_key, 256) ORDER BY revision DESC)
  ) ranked WHERE deletes_since = 0
  WINDOW oldest_first AS (PARTITION BY registry, kind, SHA2(record_key, 256) ORDER BY revision)
) latest JOIN muster_counter USING (registry)
WHERE age = 1;

-- The four views below are for people. They show no session's secret.

CREATE OR REPLACE VIEW muster_data AS
SELECT namespace, CONVERT(record_key USING utf8mb4) COLLATE utf8mb4_bin AS data_key, value AS data_value,
       CONVERT(value USING utf8mb4) AS data_text, revision, session_id, written_at, client_name, host, uid, pid,
       created_revision, version,
       FROM_UNIXTIME(CAST(JSON_VALUE(detail, '$.expires_ms') AS SIGNED) * 0.001) AS expires_at
FROM muster_present WHERE kind = @data@;

-- A contender holds the lock if all that are ahead of it have its limit and mode, and unless it is shared, are fewer than
-- that limit. A limit that cannot be read counts as 0. is_granted in agent/core/model/lock_table.h has the same rule.
CREATE OR REPLACE VIEW muster_lock AS
SELECT namespace, CONVERT(lock_key USING utf8mb4) COLLATE utf8mb4_bin AS lock_key, place,
       IF(shared, 1, place) <= lock_limit AND lowest_limit = highest_limit AND sharers IN (0, place)
         AND (revision > paused_at) IS NOT TRUE AS held,
       revision AS token, lock_limit,
       CONVERT(value USING utf8mb4) AS lock_text, session_id, written_at, client_name, host, uid, pid, shared
FROM (
  SELECT contenders.*,
         ROW_NUMBER() OVER (PARTITION BY registry, SHA2(lock_key, 256) ORDER BY revision) AS place,
         MIN(lock_limit) OVER (PARTITION BY registry, SHA2(lock_key, 256) ORDER BY revision) AS lowest_limit,
         MAX(lock_limit) OVER (PARTITION BY registry, SHA2(lock_key, 256) ORDER BY revision) AS highest_limit,
         SUM(shared) OVER (PARTITION BY registry, SHA2(lock_key, 256) ORDER BY revision) AS sharers
  FROM (SELECT p.*, LEFT(record_key, LENGTH(record_key) - @lock_suffix_bytes@) AS lock_key,
               IF(JSON_TYPE(JSON_EXTRACT(detail, '$.limit')) = 'INTEGER',
                  GREATEST(CAST(JSON_VALUE(detail, '$.limit') AS SIGNED), 0), 0) AS lock_limit,
               JSON_CONTAINS(detail, '{"shared": true}') IS TRUE AS shared
        FROM muster_present p WHERE kind = @lock@) contenders
) queues LEFT JOIN (
  SELECT registry, revision AS paused_at FROM muster_present WHERE kind = @marker@ AND record_key = '@pause_key@'
) holds USING (registry);

CREATE OR REPLACE VIEW muster_client_heartbeat AS
SELECT namespace, session_id, client_name, s.host, uid, s.pid,
       CAST(JSON_VALUE(detail, '$.timeout_ms') AS SIGNED) AS timeout_ms,
       JSON_CONTAINS(detail, '{"evicted": true}') AS evicted, CAST(JSON_VALUE(detail, '$.agent') AS SIGNED) AS agent,
       FROM_UNIXTIME(a.heartbeat_ms * 0.001) AS last_heartbeat_at
FROM muster_present s LEFT JOIN muster_agent a
ON a.registry = s.registry AND a.agent = CAST(JSON_VALUE(detail, '$.agent') AS SIGNED)
WHERE kind = @session@;

CREATE OR REPLACE VIEW muster_data_change_event AS
SELECT CONVERT(namespace USING utf8mb4) COLLATE utf8mb4_bin AS namespace, revision,
       CASE action WHEN @add@ THEN 'add' WHEN @update@ THEN 'update' WHEN @delete@ THEN 'delete' END AS event_type,
       CONVERT(record_key USING utf8mb4) COLLATE utf8mb4_bin AS data_key, known AS data_value,
       CONVERT(known USING utf8mb4) AS data_text, NULLIF(owner, 0) AS session_id,
       FROM_UNIXTIME(time_ms * 0.001) AS written_at,
       JSON_VALUE(writer, '$.name') AS client_name, JSON_VALUE(writer, '$.host') AS host,
       CAST(JSON_VALUE(writer, '$.uid') AS SIGNED) AS uid, CAST(JSON_VALUE(writer, '$.pid') AS SIGNED) AS pid,
       IF(JSON_VALID(facts), JSON_VALUE(facts, '$.cause'), NULL) AS cause
FROM (SELECT namespace, e.*, CONVERT(detail USING utf8mb4) AS facts, CONVERT(author USING utf8mb4) AS writer,
             IF(detail LIKE '@value_omitted@%', NULL, value) AS known
      FROM muster_counter n STRAIGHT_JOIN muster_checkpoint c ON c.registry = n.registry
      STRAIGHT_JOIN muster_event e ON e.registry = n.registry
      WHERE kind = @data@ AND e.revision >= c.oldest) kept;
