-- A proxy that splits reads from writes, or caches them, does neither with a query that ends in FOR UPDATE. The clause
-- locks nothing in a WITH query or in a subquery in the select list.

-- name: inspect
-- A pooler makes up a process id of its own, so the true one gives it away.
WITH facts AS (
  SELECT name, current_setting(name) FROM unnest(ARRAY[
    'server_version', 'fsync', 'full_page_writes', 'transaction_read_only', 'synchronous_standby_names']) name
  UNION ALL SELECT 'pid', pg_backend_pid()::text
) SELECT * FROM facts FOR UPDATE

-- name: unlogged_tables
WITH unlogged AS (
  SELECT relname FROM pg_catalog.pg_class WHERE relname IN (@table_names@) AND relname <> 'muster_spool'
  AND relpersistence = 'u' AND relnamespace = $name$@schema@$name$::regnamespace
) SELECT * FROM unlogged FOR UPDATE

-- name: configure
-- This runs only when there is no pooler, which would pass the settings on to other clients. It names the backend.
SET statement_timeout = 0; SET client_min_messages = warning; SET tcp_user_timeout = '30s';
SET default_transaction_isolation = 'read committed'; SET plan_cache_mode = force_generic_plan;
SELECT pid || ' ' || extract(epoch FROM backend_start) FROM pg_stat_get_activity(pg_backend_pid())

-- name: end_backend
-- A backend waits for hours for a client whose close was lost. One that is doing anything else is left to finish.
SELECT pg_terminate_backend(pid) FROM pg_stat_get_activity(split_part('@object@', ' ', 1)::integer)
WHERE pid || ' ' || extract(epoch FROM backend_start) = '@object@' AND wait_event_type = 'Client'

-- name: find_schema
-- The schemas that hold Muster's tables, those on the search path first. A path that the URL sets limits the search.
-- Any other does not, or agents with different roles would each make tables of their own, and each win "the" lock.
WITH schemas AS (
  SELECT quote_ident(nspname), array_position(current_schemas(false), nspname) AS place
  FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
  WHERE relname = 'muster_schema' AND relkind = 'r' AND relpersistence <> 't'
    AND (nspname = ANY (current_schemas(false))
         OR (SELECT source <> 'client' FROM pg_catalog.pg_settings WHERE name = 'search_path'))
) SELECT * FROM schemas ORDER BY place FOR UPDATE

-- name: default_schema
SELECT (SELECT quote_ident(coalesce(current_schema(), CASE WHEN source <> 'client' THEN 'public' END))
        FROM pg_catalog.pg_settings WHERE name = 'search_path') FOR UPDATE

-- name: version
SET LOCAL lock_timeout = '2s';
WITH versions AS (TABLE @schema@.muster_schema) SELECT * FROM versions ORDER BY version DESC LIMIT 1 FOR UPDATE

-- name: old_agents
SELECT encode(host, 'escape'), pid, encode(version, 'escape') FROM @schema@.muster_agent
WHERE abs(extract(epoch FROM clock_timestamp()) * 1000 - beat_ms) < @live_ms@ AND applied <> @retired@

-- name: begin_migration
-- The first timeout frees the others if this agent freezes. The lock's number spells "muster". Whatever queues for a
-- table's lock holds up all that come after it, so the migration soon gives up on one.
BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL idle_in_transaction_session_timeout = '3s'; SET LOCAL lock_timeout = '30s'; SET LOCAL statement_timeout = 0;
SELECT pg_advisory_xact_lock(120351215805810);
SET LOCAL lock_timeout = '2s'

-- name: publications_of_all_tables
SELECT pubname FROM pg_publication WHERE puballtables

-- name: publications_of_schema
-- PostgreSQL 15 was the first to have these.
SELECT pubname FROM pg_publication p JOIN pg_publication_namespace ON pnpubid = p.oid
WHERE pnnspid = $name$@schema@$name$::regnamespace

-- name: agent_users
-- The roles that still have any part of the right to append.
SELECT grantee::regrole::text FROM pg_class, aclexplode(relacl)
WHERE oid = 'muster_log'::regclass AND privilege_type = 'INSERT' AND grantee NOT IN (0, relowner)
UNION SELECT grantee::regrole::text FROM pg_proc, aclexplode(proacl)
WHERE oid = 'muster_append'::regproc AND grantee NOT IN (0, proowner)

-- The rest are for `muster-agent check-database`. Each "may" gives a row if the user has the right.

-- name: may_migrate
SELECT WHERE has_schema_privilege($name$@schema@$name$::regnamespace, 'CREATE') AND NOT EXISTS (
  SELECT FROM pg_class WHERE oid = to_regclass($name$@schema@.muster_schema$name$)
  AND NOT pg_has_role(relowner, 'USAGE'))

-- name: may_select
SELECT WHERE has_table_privilege(to_regclass($name$@schema@.@object@$name$), 'SELECT')

-- name: may_insert
SELECT WHERE has_table_privilege(to_regclass($name$@schema@.@object@$name$), 'INSERT')

-- name: may_update
SELECT WHERE has_table_privilege(to_regclass($name$@schema@.@object@$name$), 'UPDATE')

-- name: may_delete
SELECT WHERE has_table_privilege(to_regclass($name$@schema@.@object@$name$), 'DELETE')

-- name: may_execute
SELECT WHERE has_function_privilege(to_regproc($name$@schema@.@object@$name$), 'EXECUTE')

-- name: other_readers
-- This counts members of pg_read_all_data, and of any role that has a grant.
SELECT rolname FROM pg_roles WHERE rolcanlogin AND NOT rolsuper AND rolname <> current_user AND EXISTS (
  SELECT FROM pg_class c WHERE relnamespace = $name$@schema@$name$::regnamespace
  AND relname IN (@table_names@, @view_names@) AND has_table_privilege(pg_roles.oid, c.oid, 'SELECT')) ORDER BY 1

-- name: publications
-- These publish Muster's tables, or would publish them once they exist.
SELECT pubname FROM pg_publication WHERE puballtables
UNION SELECT pubname FROM pg_publication_tables WHERE tablename IN (@table_names@) ORDER BY 1
