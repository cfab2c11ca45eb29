-- Nobody gets a right on a new object just by being in PUBLIC, or through the owner's ALTER DEFAULT PRIVILEGES.
DO $$
DECLARE
  unwanted record;
BEGIN
  FOR unwanted IN
    SELECT kind, name, privilege_type, CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS role
    FROM (SELECT oid, 'TABLE' AS kind, oid::regclass::text AS name, relowner AS owner, relnamespace AS schema,
                 relacl AS acl
          FROM pg_class WHERE relname IN (@table_names@, @view_names@, @fence_names@)
          UNION ALL
          SELECT oid, 'ROUTINE', oid::regprocedure::text, proowner, pronamespace,
                 coalesce(proacl, acldefault('f', proowner))
          FROM pg_proc WHERE proname IN (@routine_names@, @fence_names@)) objects, aclexplode(acl) granted
    WHERE schema = (SELECT relnamespace FROM pg_class WHERE oid = 'muster_fence_token'::regclass)
      AND grantee <> owner AND oid <> ALL (current_setting('muster.existing_objects')::oid[])
      AND (grantee = 0 OR (grantee, privilege_type) IN (
        SELECT given.grantee, given.privilege_type FROM pg_default_acl, aclexplode(defaclacl) given
        WHERE defaclrole = owner AND defaclnamespace IN (0, schema) AND defaclobjtype IN ('r', 'S', 'f')))
  LOOP
    EXECUTE format('REVOKE %s ON %s %s FROM %s CASCADE', unwanted.privilege_type, unwanted.kind, unwanted.name,
                   unwanted.role);
  END LOOP;
END $$;
