-- These indexes and settings are here, and not with their tables, so that every migration puts them back.
CREATE INDEX IF NOT EXISTS muster_agent_silent ON muster_agent (registry) WHERE silent_ms > 0;
CREATE INDEX IF NOT EXISTS muster_agent_capacity ON muster_agent (registry, capacity_bytes) WHERE capacity_bytes > 0;
CREATE INDEX IF NOT EXISTS muster_interest_agent ON muster_interest (agent);

-- Pruned chunks count towards --max-log-bytes until they are vacuumed. So autovacuum is to come at its first chance,
-- however large the table is, and to work faster than a busy namespace can write.
DO $$
DECLARE
  setting text;
BEGIN
  FOREACH setting IN ARRAY ARRAY['enabled = on', 'vacuum_scale_factor = 0', 'vacuum_threshold = 10',
                                 'vacuum_cost_delay = 1', 'vacuum_cost_limit = 5000'] LOOP
    EXECUTE format('ALTER TABLE muster_log SET (autovacuum_%s, toast.autovacuum_%1$s);'
                   'ALTER TABLE muster_piece SET (autovacuum_%1$s, toast.autovacuum_%1$s)', setting);
  END LOOP;
END $$;
-- Its spare pages let heartbeats go on when the disk is full.
ALTER TABLE muster_last_heartbeat SET (fillfactor = 50, vacuum_truncate = off);

-- The views call these with their reader's rights. They read no table.
GRANT EXECUTE ON FUNCTION muster_number, muster_text, muster_json TO PUBLIC;

INSERT INTO muster_schema VALUES (@version@, @compatible_from@) ON CONFLICT DO NOTHING;
