GRANT USAGE ON SCHEMA @schema@ TO @agent@;
GRANT SELECT ON muster_schema, muster_chunk, muster_event TO @agent@;
GRANT SELECT, INSERT, UPDATE ON muster_counter, muster_checkpoint TO @agent@;
GRANT SELECT, INSERT, DELETE ON muster_log, muster_piece, muster_spool, muster_flushed, muster_interest TO @agent@;
GRANT SELECT, INSERT, UPDATE, DELETE ON muster_agent, muster_last_heartbeat, muster_reservation, muster_record
  TO @agent@;
