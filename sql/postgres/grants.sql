GRANT USAGE ON SCHEMA @schema@ TO muster_agent;
GRANT SELECT ON muster_schema, muster_event TO muster_agent;
GRANT SELECT, INSERT, UPDATE ON muster_counter, muster_checkpoint TO muster_agent;
GRANT SELECT, INSERT, DELETE ON muster_log, muster_spool TO muster_agent;
GRANT SELECT, INSERT, UPDATE, DELETE ON muster_agent, muster_record TO muster_agent;
GRANT EXECUTE ON ROUTINE muster_number, muster_now_ms, muster_begin, muster_flush, muster_tail, muster_read,
  muster_scan, muster_join, muster_drop_spool, muster_spool, muster_listen, muster_heartbeat, muster_conflicts,
  muster_try_append, muster_append, muster_share, muster_fold, muster_try_tidy, muster_tidy TO muster_agent;
