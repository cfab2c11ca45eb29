ALTER TABLE muster_counter RENAME turn_agent TO reserved_for;
ALTER TABLE muster_counter RENAME turn_from_ms TO reserved_from_ms;
ALTER TABLE muster_counter RENAME turn_until_ms TO reserved_until_ms;
ALTER TABLE muster_agent RENAME beat TO heartbeat_count;
ALTER TABLE muster_agent RENAME beat_ms TO heartbeat_ms;

ALTER TABLE muster_agent ADD capacity_bytes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE muster_agent ADD silent_ms INTEGER NOT NULL DEFAULT 0;
ALTER TABLE muster_agent ADD silent_as_of INTEGER NOT NULL DEFAULT 0;

-- The size of the events after `oldest`.
ALTER TABLE muster_counter ADD log_bytes INTEGER NOT NULL DEFAULT 0;
UPDATE muster_counter SET log_bytes = (
  SELECT coalesce(sum(length(key) + length(author) + length(detail) + length(value)), 0) FROM muster_log
  WHERE registry = muster_counter.registry AND revision > oldest);

-- Schema 1 did not know when a record was created, so each starts its life here.
ALTER TABLE muster_record ADD created INTEGER NOT NULL DEFAULT 0;
ALTER TABLE muster_record ADD created_ms INTEGER NOT NULL DEFAULT 0;
ALTER TABLE muster_record ADD version INTEGER NOT NULL DEFAULT 1;
UPDATE muster_record SET created = revision, created_ms = time_ms;

-- Agents of schema 1 are fenced, so that they connect again, find this schema too new, and stop.
UPDATE muster_agent SET epoch = epoch + 1;
