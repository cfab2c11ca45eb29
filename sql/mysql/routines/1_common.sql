-- The procedures that an agent calls. agent/core/model/store_calls.h says what each must do.
--
-- The agent matches its arguments to the parameters by name. Its session is READ COMMITTED, in UTC. A procedure that
-- opens a transaction rolls it back on any error, so that no lock ever waits on an agent. Tables are read with
-- SELECT ... INTO, because a subquery in SET or IF would lock the rows.
--
-- In a Galera or Group Replication cluster, a row lock holds on one node only, and two transactions exclude each other
-- only if both write the row. So where a lock alone would do on one server, a procedure also raises the row's `writes`.
--
-- The agent describes the server in @muster_semi_sync, @muster_cluster and @muster_shows_early: see fitness.cpp.
--
-- MySQL cannot replace a procedure, so the migration drops each one first. It also sets the delimiter to two slashes.

-- Every call starts with this. When the agent inspected the server, it prepared muster_test_settings in its session.
-- So the call fails if a setting has changed since, or if a proxy has sent it to another server or session. Nothing
-- else would stop it on a read-only server, which any account can read and a privileged one can write.
CREATE PROCEDURE muster_require_inspected() SQL SECURITY INVOKER
BEGIN
  DECLARE EXIT HANDLER FOR @no_such_statement@ SIGNAL SQLSTATE '45000'
    SET MESSAGE_TEXT = 'a proxy did not keep the agent''s session; turn off its multiplexing, or connect directly';
  EXECUTE muster_test_settings;
  IF @muster_passed IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'the server has turned read-only, or a setting of it has changed';
  END IF;
END//

-- Commits a write that changes nothing of importance. Once that is durable, so is every commit before it.
CREATE PROCEDURE muster_write_again(p_registry BIGINT, p_agent BIGINT) SQL SECURITY INVOKER
BEGIN
  UPDATE muster_agent SET writes = writes + 1 WHERE registry = p_registry AND agent = p_agent;
  IF ROW_COUNT() = 0 THEN
    SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'this agent was silent for so long that it was forgotten';
  END IF;
END//

-- This follows each commit that must last, because a semi-synchronous commit can stop waiting and still succeed.
--
-- It does so at the timeout. Waiting starts again only when a replica has caught up, so if the status is ON now, the
-- commit has been sent. On MariaDB a KILL ends the wait too, and leaves no trace but the server's count of kills. So if
-- that count has moved since this session last looked, another commit takes over the wait.
CREATE PROCEDURE muster_require_replicated(p_registry BIGINT, p_agent BIGINT) SQL SECURITY INVOKER
BEGIN
  DECLARE v_kills BIGINT;
  WHILE @muster_semi_sync AND NOT (v_kills <=> @muster_kills) DO
    IF v_kills IS NOT NULL THEN
      CALL muster_write_again(p_registry, p_agent);
    END IF;
    SET v_kills = @muster_kills;
    EXECUTE muster_test_semi_sync;
    IF @muster_passed IS NOT TRUE THEN
      SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'semi-synchronous replication has stopped waiting for its replica';
    END IF;
  END WHILE;
END//

-- Without these rows muster_event would leave out events, and the checkpoint would lose them.
CREATE PROCEDURE muster_require_places() SQL SECURITY INVOKER
BEGIN
  SELECT COUNT(*) = @chunk_events@ INTO @muster_passed FROM muster_place;
  IF NOT @muster_passed THEN
    SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'muster_place has lost rows; `muster-agent migrate` puts them back';
  END IF;
END//

-- Returns once the visible commit at this revision is durable.
--
-- With no binary log, InnoDB shows a commit just before it is on disk. So its writer holds the named lock "muster
-- commit BATCH" until then, and a reader waits for that.
--
-- Under semi-synchronous replication a commit also shows without its replica if the wait point is AFTER_COMMIT, its
-- wait is killed, or the server restarts. So a writer holds "muster replicated BATCH" for its last commit that did get
-- there. If nobody vouches for this commit or a later one, the reader makes one more and waits for that.
CREATE PROCEDURE muster_await_durable(p_registry BIGINT, p_agent BIGINT, p_revision BIGINT, p_batch BIGINT)
SQL SECURITY INVOKER
BEGIN
  DECLARE v_name VARCHAR(64) CHARACTER SET ascii DEFAULT CONCAT('muster commit ', p_batch);
  IF @muster_shows_early AND NOT IS_FREE_LOCK(v_name) THEN
    IF IF(GET_LOCK(v_name, 2), RELEASE_LOCK(v_name), FALSE) IS NOT TRUE THEN
      SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'the latest commit is still waiting for the disk or for a replica';
    END IF;
  END IF;
  IF @muster_semi_sync THEN
    SELECT COUNT(IS_USED_LOCK(CONCAT('muster replicated ', batch))) > 0 INTO @muster_passed
    FROM muster_log FORCE INDEX (PRIMARY) WHERE registry = p_registry AND last_revision >= p_revision;
    IF NOT @muster_passed THEN
      CALL muster_write_again(p_registry, p_agent);
      CALL muster_require_replicated(p_registry, p_agent);
    END IF;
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
