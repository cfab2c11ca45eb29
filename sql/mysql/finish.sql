INSERT INTO muster_schema VALUES (@version@, @compatible_from@) ON DUPLICATE KEY UPDATE version = version;
