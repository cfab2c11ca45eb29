-- name: configure
-- This overrides each default that could change a result.
SET SESSION sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION';
SET NAMES utf8mb4;
SET SESSION autocommit = 1, completion_type = 0, time_zone = '+00:00', sql_safe_updates = 0, sql_big_selects = 1,
  sql_select_limit = 18446744073709551615, sql_auto_is_null = 0, max_sort_length = 2048, tmp_table_size = 33554432,
  max_heap_table_size = 33554432, innodb_lock_wait_timeout = 1, lock_wait_timeout = 2, net_write_timeout = 30,
  wait_timeout = 28800 /*!80000 , max_execution_time = 0 */
  /*M! , max_statement_time = 0, optimizer_switch = 'derived_with_keys=on' */;
SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED, READ WRITE

-- name: variables
-- A proxy that splits reads from writes sends all of a transaction to the primary.
START TRANSACTION;
SHOW GLOBAL VARIABLES WHERE variable_name IN (
  'version', 'server_id', 'read_only', 'innodb_read_only', 'max_allowed_packet', 'log_bin', 'binlog_format',
  'sync_binlog', 'innodb_flush_log_at_trx_commit', 'innodb_flush_method', 'innodb_doublewrite', 'wsrep_on',
  'group_replication_group_name', 'rpl_semi_sync_master_enabled', 'rpl_semi_sync_source_enabled', 'server_uuid',
  'rpl_semi_sync_master_timeout', 'rpl_semi_sync_source_timeout', 'rpl_semi_sync_master_wait_no_slave',
  'rpl_semi_sync_source_wait_no_replica')

-- name: status
SHOW GLOBAL STATUS
WHERE variable_name IN ('slave_running', 'rpl_semi_sync_master_status', 'rpl_semi_sync_source_status')

-- name: replica_status
-- MySQL has no slave_running, and shows this only to some users.
SELECT 'slave_running', 'ON' FROM performance_schema.replication_connection_status
WHERE service_state = 'ON' AND channel_name NOT LIKE 'group\_replication%'

-- name: other_engines
SELECT table_name FROM information_schema.tables
WHERE table_schema = DATABASE() AND table_name IN (@table_names@) AND engine <> 'InnoDB'

-- name: prepare_semi_sync_test
-- muster_require_replicated runs this test. MySQL does not list com_kill here, and a KILL does not end its wait.
PREPARE muster_test_semi_sync FROM '
  SELECT MAX(variable_name = "{status}" AND variable_value = "{value}"),
         CAST(MAX(IF(variable_name = "com_kill", variable_value, "0")) AS SIGNED) INTO @muster_passed, @muster_kills
  FROM {schema}.global_status WHERE variable_name IN ("{status}", "com_kill")';
EXECUTE muster_test_semi_sync;

-- name: allow_concurrent_updates
-- Only recent versions of MariaDB have this variable.
SET SESSION innodb_snapshot_isolation = OFF

-- name: claim_connection
-- Each connection of an agent holds a named lock, so that the next one can find it.
SELECT GET_LOCK('muster connection @object@', 0)

-- name: await_connection
SELECT GET_LOCK('muster connection @object@', 1)

-- name: last_connection
-- Gives its id, whether it is only waiting for the agent, and what it is doing.
SELECT id, command = 'Sleep' OR state IN ('Reading from net', 'Writing to net', 'Receiving from client',
                                          'Sending to client'), state
FROM information_schema.processlist WHERE id = IS_USED_LOCK('muster connection @object@')

-- name: head
SELECT MAX(last_revision) FROM muster_log WHERE registry = ?

-- name: poll
SELECT last_revision, event_mask, key_range FROM muster_log FORCE INDEX (PRIMARY)
WHERE registry = ? AND last_revision > ? ORDER BY last_revision LIMIT @page_rows@

-- name: unpurged
-- InnoDB's estimate of a range counts the deleted rows that it has not yet purged, and reading it takes no privilege.
-- The estimate is exact only for a short range, and is never under 1. Without DISTINCT, MySQL would not make one.
EXPLAIN /*!80000 FORMAT = TRADITIONAL */ SELECT DISTINCT bytes FROM muster_log FORCE INDEX (PRIMARY) WHERE @object@

-- name: version
SELECT version, compatible_from FROM muster_schema ORDER BY version DESC LIMIT 1

-- name: old_agents
SELECT host, pid, version FROM muster_agent
WHERE ABS(UNIX_TIMESTAMP(NOW(3)) * 1000 - beat_ms) < @live_ms@ AND applied <> @retired@

-- name: begin_migration
-- The timeout frees the others if this agent freezes.
SET SESSION wait_timeout = 3, lock_wait_timeout = 30;
SELECT GET_LOCK(CONCAT('muster ', LEFT(SHA2(DATABASE(), 256), 40)), 30)

-- name: agent_users
-- The users and roles that have been granted some of an agent's rights. The server does not escape their names.
SELECT DISTINCT REPLACE(grantee, '@''''', '') FROM information_schema.table_privileges
WHERE table_schema = DATABASE() AND table_name IN (@table_names@) AND privilege_type = 'INSERT'
  AND grantee REGEXP '^''[^''\\\\]*''@''[^''\\\\]*''$'

-- name: end_migration
DO RELEASE_LOCK(CONCAT('muster ', LEFT(SHA2(DATABASE(), 256), 40)));
SET SESSION wait_timeout = 28800, lock_wait_timeout = 2

-- The rest are for `muster-agent check-database`. Each "may" gives a row if the user has the right. Preparing a
-- statement checks the right to run it.

-- name: may_migrate
PREPARE muster_query FROM 'CREATE TABLE muster_schema (version INT)';
PREPARE muster_query FROM 'DROP TABLE muster_schema'; SELECT 1

-- name: may_select
PREPARE muster_query FROM 'SELECT * FROM @object@'; SELECT 1

-- name: may_insert
PREPARE muster_query FROM 'INSERT INTO @object@ () VALUES ()'; SELECT 1

-- name: may_update
PREPARE muster_query FROM 'UPDATE @object@ SET registry = 0'; SELECT 1

-- name: may_delete
PREPARE muster_query FROM 'DELETE FROM @object@'; SELECT 1

-- name: may_execute
SELECT 1 FROM information_schema.routines WHERE routine_schema = DATABASE() AND routine_name = '@object@'

-- name: other_readers
-- A grant on the database or on the server covers Muster's tables too.
SELECT DISTINCT grantee FROM (
  SELECT grantee, privilege_type FROM information_schema.user_privileges
  UNION SELECT grantee, privilege_type FROM information_schema.schema_privileges WHERE DATABASE() LIKE table_schema
  UNION SELECT grantee, privilege_type FROM information_schema.table_privileges
  WHERE table_schema = DATABASE() AND table_name IN (@table_names@, @view_names@)) grants
WHERE privilege_type = 'SELECT' AND REPLACE(grantee, '''', '') <> CURRENT_USER() AND grantee NOT LIKE '''mysql.%'
ORDER BY 1
