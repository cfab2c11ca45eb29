GRANT USAGE ON SCHEMA @schema@ TO @agent@;
GRANT SELECT ON muster_schema, muster_event TO @agent@;
GRANT SELECT, INSERT, UPDATE ON muster_counter, muster_checkpoint TO @agent@;
GRANT SELECT, INSERT, DELETE ON muster_log, muster_spool TO @agent@;
GRANT SELECT, INSERT, UPDATE, DELETE ON muster_agent, muster_record TO @agent@;
