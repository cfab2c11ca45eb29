-- The views call these with their reader's rights. They read no table.
GRANT EXECUTE ON FUNCTION muster_number, muster_text, muster_json TO PUBLIC;

INSERT INTO muster_schema VALUES (@version@, @compatible_from@) ON CONFLICT DO NOTHING;
