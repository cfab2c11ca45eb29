SET LOCAL search_path = @schema@, pg_temp;

-- revoke.sql needs to know which objects are new. The owner's grants on the others stay as they are.
SELECT set_config('muster.existing_objects', ARRAY(
  SELECT oid FROM pg_class WHERE relname LIKE 'muster%' UNION ALL SELECT oid FROM pg_proc WHERE proname LIKE 'muster%'
)::text, true) IS NOT NULL AS started;
