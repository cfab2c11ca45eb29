-- name: inspect
-- A pooler makes up a process id of its own, so the true one gives it away.
SELECT pg_backend_pid(), current_setting('fsync')

-- name: configure
-- Only with no pooler, where it cannot leak to other clients.
SET statement_timeout = 0; SET client_min_messages = warning; SET tcp_user_timeout = '30s';
SET default_transaction_isolation = 'read committed'; SET plan_cache_mode = force_generic_plan

-- name: find_schema
-- The schemas that hold Muster's tables, those on the search path first. A path that the URL sets limits the search.
-- Any other does not, or agents with different roles would each make tables of their own, and each win "the" lock.
SELECT quote_ident(nspname), array_position(current_schemas(false), nspname) AS place
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE relname = 'muster_schema' AND relkind = 'r' AND relpersistence = 'p'
  AND (nspname = ANY (current_schemas(false))
       OR (SELECT source <> 'client' FROM pg_catalog.pg_settings WHERE name = 'search_path'))
ORDER BY place

-- name: default_schema
SELECT quote_ident(coalesce(current_schema(), CASE WHEN source <> 'client' THEN 'public' END))
FROM pg_catalog.pg_settings WHERE name = 'search_path'

-- name: version
SELECT version, compatible_from FROM @schema@.muster_schema ORDER BY version DESC LIMIT 1

-- name: begin_migration
-- The timeout frees the others if this agent freezes. The lock's number spells "muster".
BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL idle_in_transaction_session_timeout = '3s'; SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = 0;
SELECT pg_advisory_xact_lock(120351215805810)

-- name: agent_users
-- The roles that have been granted the right to append.
SELECT DISTINCT grantee::regrole::text FROM pg_class, aclexplode(relacl)
WHERE oid = 'muster_log'::regclass AND privilege_type = 'INSERT' AND grantee NOT IN (0, relowner)
