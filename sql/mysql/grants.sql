GRANT SELECT ON muster_schema TO @agent@;
GRANT SELECT, INSERT, UPDATE ON muster_counter TO @agent@;
GRANT SELECT, INSERT, UPDATE ON muster_checkpoint TO @agent@;
GRANT SELECT, INSERT, DELETE ON muster_log TO @agent@;
GRANT SELECT ON muster_event TO @agent@;
GRANT SELECT, INSERT, UPDATE, DELETE ON muster_agent TO @agent@;
GRANT SELECT, INSERT, UPDATE, DELETE ON muster_spool TO @agent@;
GRANT SELECT, INSERT, UPDATE, DELETE ON muster_record TO @agent@;
