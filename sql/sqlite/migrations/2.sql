ALTER TABLE muster_counter RENAME turn_agent TO reserved_for;
ALTER TABLE muster_counter RENAME turn_from_ms TO reserved_from_ms;
ALTER TABLE muster_counter RENAME turn_until_ms TO reserved_until_ms;
ALTER TABLE muster_agent RENAME beat TO heartbeat_count;
ALTER TABLE muster_agent RENAME beat_ms TO heartbeat_ms;

-- Agents of schema 1 are fenced, so that they connect again, find this schema too new, and stop.
UPDATE muster_agent SET epoch = epoch + 1;
