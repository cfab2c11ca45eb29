-- name: configure
-- Overrides each default that could change a result.
SET SESSION sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION';
SET NAMES utf8mb4;
SET SESSION autocommit = 1, completion_type = 0, time_zone = '+00:00', sql_safe_updates = 0, sql_big_selects = 1,
  sql_select_limit = 18446744073709551615, sql_auto_is_null = 0, max_sort_length = 2048, tmp_table_size = 33554432,
  max_heap_table_size = 33554432, innodb_lock_wait_timeout = 1, lock_wait_timeout = 2, net_write_timeout = 30,
  wait_timeout = 28800 /*M! , max_statement_time = 0 */ /*!80000 , max_execution_time = 0 */;
SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED, READ WRITE

-- name: inspect
-- The settings that a session cannot override.
SELECT CONCAT(@@global.read_only) NOT IN ('0', 'OFF') OR @@global.innodb_read_only, @@session.max_allowed_packet,
       @@global.innodb_flush_log_at_trx_commit IN (1, 3), NOT @@global.log_bin OR @@global.sync_binlog = 1

-- name: allow_concurrent_updates
-- Only recent versions of MariaDB have this variable.
SET SESSION innodb_snapshot_isolation = OFF

-- name: version
SELECT version, compatible_from FROM muster_schema ORDER BY version DESC LIMIT 1

-- name: begin_migration
-- The timeout frees the others if this agent freezes.
SET SESSION wait_timeout = 3, lock_wait_timeout = 30;
SELECT GET_LOCK(CONCAT('muster ', LEFT(SHA2(DATABASE(), 256), 40)), 30)

-- name: agent_users
-- The users and roles that have been granted the right to append. The server does not escape their names.
SELECT DISTINCT REPLACE(grantee, '@''''', '') FROM information_schema.table_privileges
WHERE table_schema = DATABASE() AND table_name = 'muster_log' AND privilege_type = 'INSERT'
  AND grantee REGEXP '^''[^''\\\\]*''@''[^''\\\\]*''$'

-- name: end_migration
DO RELEASE_ALL_LOCKS();
SET SESSION wait_timeout = 28800, lock_wait_timeout = 2
