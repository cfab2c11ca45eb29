INSERT OR IGNORE INTO muster_schema VALUES (@version@, @compatible_from@);
