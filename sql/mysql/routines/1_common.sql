-- The procedures that an agent calls. agent/core/model/store_calls.h says what each must do.
--
-- The agent matches its arguments to the parameters by name. Its session is READ COMMITTED, in UTC. A procedure that
-- opens a transaction rolls it back on any error, so that no lock ever waits on an agent. Tables are read with
-- SELECT ... INTO, because a subquery in SET or IF would lock the rows.
--
-- MySQL cannot replace a procedure, so the migration drops each one first. It also sets the delimiter to two slashes.

-- A privileged account can write to a read-only server, and any can read from it, so each call checks this.
CREATE PROCEDURE muster_require_writable() SQL SECURITY INVOKER
BEGIN
  IF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '25006' SET MESSAGE_TEXT = 'the server has turned read-only';
  END IF;
END//

-- Sets p_fits if p_rows rows of p_bytes in all are small enough. Otherwise it lowers p_rows for another try.
CREATE PROCEDURE muster_shrink(INOUT p_rows BIGINT, p_bytes BIGINT, p_max_bytes BIGINT, OUT p_fits BOOL)
SQL SECURITY INVOKER
BEGIN
  SET p_fits = p_rows <= 1 OR p_bytes <= p_max_bytes;
  IF NOT p_fits THEN
    SET p_rows = GREATEST(1, p_rows * p_max_bytes * 9 DIV (p_bytes * 10));
  END IF;
END//

-- Lowers p_goal until the chunks after p_after, but for the last, have under p_events and at most p_max_bytes. A goal
-- is always the end of a chunk.
CREATE PROCEDURE muster_measure(p_registry BIGINT, p_after BIGINT, INOUT p_goal BIGINT, p_events BIGINT,
                                p_max_bytes BIGINT) SQL SECURITY INVOKER
BEGIN
  DECLARE v_bytes BIGINT;
  DECLARE v_fits BOOL;
  SET p_events = LEAST(p_events, p_goal - p_after);
  REPEAT
    SELECT COALESCE(SUM(bytes), 0) INTO v_bytes FROM muster_log FORCE INDEX (PRIMARY)
    WHERE registry = p_registry AND last_revision > p_after AND last_revision < p_after + p_events;
    CALL muster_shrink(p_events, v_bytes, p_max_bytes, v_fits);
  UNTIL v_fits END REPEAT;
  IF p_after + p_events < p_goal THEN
    SELECT MIN(last_revision) INTO p_goal FROM muster_log
    WHERE registry = p_registry AND last_revision >= p_after + p_events;
  END IF;
END//
