ALTER TABLE muster_counter RENAME turn_agent TO reserved_for;
ALTER TABLE muster_counter RENAME turn_from_ms TO reserved_from_ms;
ALTER TABLE muster_counter RENAME turn_until_ms TO reserved_until_ms;
ALTER TABLE muster_agent RENAME beat TO heartbeat_count;
ALTER TABLE muster_agent RENAME beat_ms TO heartbeat_ms;
ALTER TABLE muster_counter RENAME lazy TO needs_flush;
ALTER TABLE muster_counter DROP sole_agent, DROP sole_epoch;
ALTER TABLE muster_log RENAME heads TO headers;
ALTER TABLE muster_spool RENAME heads TO headers;

-- Agents of schema 1 are fenced, so that they connect again, find this schema too new, and stop.
UPDATE muster_agent SET epoch = epoch + 1;

-- A routine cannot be replaced by one with other parameters.
DROP ROUTINE IF EXISTS muster_now_ms, muster_begin, muster_flush, muster_tail, muster_read, muster_scan, muster_join,
  muster_drop_spool, muster_spool, muster_listen, muster_heartbeat, muster_conflicts, muster_try_append, muster_append,
  muster_share, muster_fold, muster_try_tidy, muster_tidy;

-- Schema 1 kept what default privileges gave away, so revoke.sql is to treat all of its objects as new.
SET LOCAL muster.existing_objects = '{}';
