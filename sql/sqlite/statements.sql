-- In all but the first few, ?1 is the registry.

-- name: has_schema
SELECT 1 FROM sqlite_master WHERE name = 'muster_schema'

-- name: old_agents
SELECT host, pid, version FROM muster_agent WHERE abs(?1 - beat_ms) < @live_ms@ AND applied <> @retired@

-- name: version
SELECT version, compatible_from FROM muster_schema ORDER BY version DESC LIMIT 1

-- name: create_namespace
INSERT INTO muster_counter (registry, namespace) VALUES (?1, ?2) ON CONFLICT DO NOTHING

-- name: find_namespace
SELECT registry FROM muster_counter WHERE namespace = ?1

-- name: counter
SELECT head, checkpoint, oldest, reserved_for, reserved_from_ms, reserved_until_ms, log_bytes
FROM muster_counter WHERE registry = ?1

-- name: set_head
UPDATE muster_counter SET head = ?2, reserved_until_ms = 0,
  log_bytes = log_bytes + (SELECT sum(length(key) + length(author) + length(detail) + length(value))
                           FROM muster_log WHERE registry = ?1 AND revision > ?3)
WHERE registry = ?1

-- name: reserve
UPDATE muster_counter SET reserved_for = ?2, reserved_from_ms = ?3, reserved_until_ms = ?3 + ?4
WHERE registry = ?1

-- name: set_checkpoint
UPDATE muster_counter SET checkpoint = ?2, oldest = ?3, log_bytes = log_bytes - ?4
WHERE registry = ?1 AND (checkpoint, oldest) <> (?2, ?3)

-- name: join
INSERT INTO muster_agent (registry, agent, epoch, heartbeat_count, host, pid, version, started_ms, heartbeat_ms,
  capacity_bytes)
VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?8, ?9)
ON CONFLICT (registry, agent) DO UPDATE SET epoch = max(epoch, ?3), heartbeat_count = max(heartbeat_count, ?4),
  host = ?5, pid = ?6, version = ?7, heartbeat_ms = ?8, capacity_bytes = ?9, silent_ms = 0, silent_as_of = 0

-- name: heartbeat
UPDATE muster_agent SET heartbeat_count = ?4, applied = ?5, heartbeat_ms = ?6, silent_ms = 0, silent_as_of = 0
WHERE registry = ?1 AND agent = ?2 AND epoch = ?3

-- name: record_silence
UPDATE muster_agent SET silent_ms = ?4, silent_as_of = ?5 WHERE registry = ?1 AND agent = ?2 AND heartbeat_count = ?3

-- name: least_capacity
SELECT min(capacity_bytes) FROM muster_agent WHERE registry = ?1 AND capacity_bytes > 0 AND heartbeat_ms >= ?2 - 60000

-- name: agent
SELECT epoch, heartbeat_count FROM muster_agent WHERE registry = ?1 AND agent = ?2

-- name: agents
SELECT agent, heartbeat_count, applied, host, pid, version, started_ms, heartbeat_ms, silent_ms, silent_as_of
FROM muster_agent WHERE registry = ?1 AND (?2 IN (0, agent) OR silent_ms > 0) ORDER BY agent

-- name: forget
DELETE FROM muster_agent WHERE registry = ?1 AND agent = ?2 AND heartbeat_count = ?3

-- name: batch_at
SELECT batch FROM muster_log WHERE registry = ?1 AND revision = ?2

-- name: events
SELECT kind, key, value, detail, owner, author, revision, time_ms, batch, action, ends FROM muster_log
WHERE registry = ?1 AND revision > ?2 AND revision <= ?3 ORDER BY revision

-- name: touched
SELECT action, kind, key, owner FROM muster_log WHERE registry = ?1 AND revision > ?2

-- name: append
INSERT INTO muster_log VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)

-- name: spool
INSERT INTO muster_spool VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)

-- name: count_spool
SELECT count(*) FROM muster_spool WHERE registry = ?1 AND agent = ?2 AND batch = ?3 AND place < ?4

-- name: append_spool
INSERT INTO muster_log SELECT registry, ?4 + place, batch, ?5, action, ends, owner, kind, key, author, detail, value
FROM muster_spool WHERE registry = ?1 AND agent = ?2 AND place < ?3 ORDER BY place

-- name: drop_spool
DELETE FROM muster_spool WHERE registry = ?1 AND agent = ?2 AND place >= ?3

-- name: scan
SELECT kind, key, value, detail, owner, author, revision, time_ms, created, created_ms, version FROM muster_record
WHERE registry = ?1 AND (kind, key) > (?2, ?3) ORDER BY kind, key

-- name: sizes
SELECT revision, time_ms, length(key) + length(author) + length(detail) + length(value) FROM muster_log
WHERE registry = ?1 AND revision > ?2 AND revision <= ?3 ORDER BY revision

-- name: apply_deletes
DELETE FROM muster_record WHERE rowid IN (
  SELECT r.rowid FROM muster_log l CROSS JOIN muster_record r USING (registry, kind, key)
  WHERE l.registry = ?1 AND l.revision > ?2 AND l.revision <= ?3 AND action = @delete@)

-- name: apply_writes
-- A key that was deleted in the range has lost its row already, so only its events after that count.
INSERT INTO muster_record
SELECT l.registry, l.revision, l.time_ms, l.owner, l.kind, l.key, l.author, l.detail, l.value, first,
       (SELECT time_ms FROM muster_log WHERE registry = ?1 AND revision = first), versions
FROM (SELECT min(revision) AS first, max(revision) AS latest, count(*) AS versions
      FROM (SELECT kind, key, revision,
                   max(iif(action = @delete@, revision, 0)) OVER (PARTITION BY kind, key) AS deleted
            FROM muster_log WHERE registry = ?1 AND revision > ?2 AND revision <= ?3)
      WHERE revision > deleted GROUP BY kind, key)
CROSS JOIN muster_log l WHERE l.registry = ?1 AND l.revision = latest
ON CONFLICT (registry, kind, key) DO UPDATE
SET revision = excluded.revision, time_ms = excluded.time_ms, owner = excluded.owner,
  author = excluded.author, detail = excluded.detail, value = excluded.value, version = version + excluded.version

-- name: prune
DELETE FROM muster_log WHERE registry = ?1 AND revision < ?2
