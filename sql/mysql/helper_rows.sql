-- Every migration puts these rows back, as it does the views and routines.
INSERT IGNORE INTO muster_place
WITH RECURSIVE counted (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM counted WHERE n < 127)
SELECT 128 * high.n + low.n, 68 * (128 * high.n + low.n) FROM counted high, counted low WHERE high.n < 64 ORDER BY 1;

-- Each namespace's log starts with an empty chunk at revision 0, which is never pruned. It is the head of an empty log.
-- It also stops a scan of the namespace before it, which would otherwise pass over every pruned row that an old
-- snapshot keeps here.
INSERT IGNORE INTO muster_log SELECT registry, 0, 0, 0, 0, 0, 0, '', '', NULL, NULL FROM muster_counter;
