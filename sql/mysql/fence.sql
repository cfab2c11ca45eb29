-- The fence, which an application calls in its own transactions. It needs no other part of Muster.
--
-- The server does not tell an ordinary account whose transaction holds a row. So each connection takes a numbered
-- slot, which is a named lock, and its transaction locks the row for that slot. While the row is locked, the slot's
-- connection is in a transaction that called this fence with this token.
--
-- Every read locks, so none depends on a snapshot, and the transaction's snapshot is taken after the fence. The
-- procedures are never dropped, since that would drop the application's grants too.

CREATE TABLE IF NOT EXISTS muster_fence_token (
  lock_key VARBINARY(1024) PRIMARY KEY,
  token BIGINT NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- Slot 0 is the door, which each transaction that has passed holds in shared mode. Only the stored token's is open. It
-- and slot 2147483647 enclose the token's other rows, so that no gap lock among them reaches another key. The row for
-- minus a slot is locked by a transaction that is taking over.
CREATE TABLE IF NOT EXISTS muster_fence_slot (
  lock_key VARBINARY(1024) NOT NULL,
  token BIGINT NOT NULL,
  slot INT NOT NULL,
  is_open BOOL NOT NULL DEFAULT FALSE,
  PRIMARY KEY (lock_key, token, slot)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

DELIMITER //

-- Gives the connection the lowest free slot, which it keeps until it closes.
CREATE PROCEDURE IF NOT EXISTS muster_fence_take_slot(OUT p_slot INT) SQL SECURITY INVOKER
BEGIN
  SET p_slot = 1;
  WHILE GET_LOCK(CONCAT('muster_fence.', p_slot), 0) IS NOT TRUE DO
    SET p_slot = p_slot + 1;
  END WHILE;
  SET @muster_fence_slot = p_slot;
END//

-- Nobody can read a token that is not yet committed. So a connection that takes over shows its token as a named lock
-- for each bit that is set. This shows p_token if p_connection is this connection, and otherwise adds to it.
CREATE PROCEDURE IF NOT EXISTS muster_fence_shown_token(p_hash CHAR(16), p_connection BIGINT UNSIGNED,
                                                        INOUT p_token BIGINT) SQL SECURITY INVOKER
BEGIN
  DECLARE v_start VARCHAR(64) DEFAULT CONCAT('muster_fence.', p_hash, '.', p_connection, '.');
  DECLARE v_bit INT DEFAULT 0;
  DECLARE v_shown, v_wanted BOOL;
  WHILE v_bit < 63 DO
    SET v_shown = IS_USED_LOCK(CONCAT(v_start, v_bit)) <=> p_connection, v_wanted = (p_token >> v_bit) & 1;
    IF p_connection <> CONNECTION_ID() THEN
      SET p_token = p_token | (v_shown << v_bit);
    ELSEIF v_shown AND NOT v_wanted THEN
      DO RELEASE_LOCK(CONCAT(v_start, v_bit));
    ELSEIF v_wanted AND NOT v_shown AND GET_LOCK(CONCAT(v_start, v_bit), 0) IS NOT TRUE THEN
      SIGNAL SQLSTATE '55006' SET MESSAGE_TEXT = 'another connection holds a named lock that belongs to muster_fence';
    END IF;
    SET v_bit = v_bit + 1;
  END WHILE;
END//

-- Shows this connection's token for a key. Named locks outlast the transaction, and each one that a connection holds
-- slows its statements. So it shows tokens only for the last 64 keys.
CREATE PROCEDURE IF NOT EXISTS muster_fence_announce_takeover(p_hash CHAR(16), p_token BIGINT) SQL SECURITY INVOKER
BEGIN
  -- The keys' hashes, oldest first. Each takes 17 characters with its comma.
  DECLARE v_hashes VARCHAR(2000) DEFAULT COALESCE(@muster_fence_latest_keys, '');
  DECLARE v_none BIGINT DEFAULT 0;
  SET v_hashes = CONCAT(REPLACE(v_hashes, CONCAT(p_hash, ','), ''), p_hash, ',');
  IF CHAR_LENGTH(v_hashes) > 64 * 17 THEN
    -- A token of 0 has no bit set, so showing it releases the oldest key's locks.
    CALL muster_fence_shown_token(LEFT(v_hashes, 16), CONNECTION_ID(), v_none);
    SET v_hashes = SUBSTRING(v_hashes, 18);
  END IF;
  SET @muster_fence_latest_keys = v_hashes;
  CALL muster_fence_shown_token(p_hash, CONNECTION_ID(), p_token);
END//

-- Locks a slot's row in shared mode, or fails at once. MariaDB allows no NOWAIT in a procedure, and MySQL no timeout
-- of 0. The caller puts the timeout back.
CREATE PROCEDURE IF NOT EXISTS muster_fence_probe(p_key VARBINARY(1024), p_token BIGINT, p_slot INT) SQL SECURITY INVOKER
BEGIN
  DECLARE v_ignored BIGINT;
  IF LOCATE('MariaDB', VERSION()) THEN
    SET innodb_lock_wait_timeout = 0;
    SELECT COUNT(*) INTO v_ignored FROM muster_fence_slot WHERE lock_key = p_key AND token = p_token AND slot = p_slot
    LOCK IN SHARE MODE;
  ELSE
    SELECT COUNT(*) INTO v_ignored FROM muster_fence_slot WHERE lock_key = p_key AND token = p_token AND slot = p_slot
    /*!80000 FOR SHARE NOWAIT */;
  END IF;
END//

-- Looks for the connections that have passed with p_stored, if it is known, or are taking over with less than p_token.
-- The rows of the others stay locked, so the former holder gets no second turn on them. With p_end it ends those that
-- it finds, and lists in p_refused the ones that the definer may not end.
CREATE PROCEDURE IF NOT EXISTS muster_fence_find_former(p_key VARBINARY(1024), p_hash CHAR(16), p_token BIGINT,
                                                        p_stored BIGINT, p_end BOOL, INOUT p_refused TEXT)
SQL SECURITY INVOKER
BEGIN
  DECLARE v_slot INT DEFAULT 0;
  DECLARE v_connection BIGINT UNSIGNED;
  DECLARE v_shown BIGINT;
  DECLARE v_locked BOOL;
  DECLARE CONTINUE HANDLER FOR 1205, 3572 SET v_locked = TRUE;
  DECLARE CONTINUE HANDLER FOR 1094 BEGIN END;  -- The connection has gone by itself.
  DECLARE CONTINUE HANDLER FOR 1095 SET p_refused = CONCAT(p_refused, v_connection, ',');
  -- The server admits a few administrators beyond max_connections.
  WHILE v_slot < @@max_connections + 100 DO
    SET v_slot = v_slot + 1;
    SET v_connection = IS_USED_LOCK(CONCAT('muster_fence.', v_slot)), v_locked = FALSE, v_shown = 0;
    IF v_connection <> CONNECTION_ID() THEN
      CALL muster_fence_shown_token(p_hash, v_connection, v_shown);
      IF v_shown BETWEEN 1 AND p_token - 1 THEN
        CALL muster_fence_probe(p_key, v_shown, -v_slot);
      END IF;
      CALL muster_fence_probe(p_key, p_stored, v_slot);
      IF v_locked AND p_end THEN
        KILL CONNECTION v_connection;
      END IF;
    END IF;
  END WHILE;
END//

-- Waits for the former holder's transactions, stores p_token and opens its door. It gives up after waiting a second.
CREATE PROCEDURE IF NOT EXISTS muster_fence_take_over(p_key VARBINARY(1024), p_token BIGINT, p_slot INT, p_end BOOL,
                                                      OUT p_passed BOOL, INOUT p_refused TEXT) SQL SECURITY INVOKER
BEGIN
  DECLARE v_timeout BIGINT DEFAULT @@innodb_lock_wait_timeout;
  -- This stands for the key in named locks, whose names are short and are shared by all the server's databases.
  DECLARE v_hash CHAR(16) DEFAULT LEFT(SHA2(CONCAT(CAST(DATABASE() AS BINARY), p_key), 256), 16);
  DECLARE v_stored BIGINT;
  DECLARE v_message TEXT CHARACTER SET utf8mb4;
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN
    SET innodb_lock_wait_timeout = v_timeout;
    RESIGNAL;
  END;
  IF @@innodb_rollback_on_timeout THEN
    SIGNAL SQLSTATE '0A000' SET MESSAGE_TEXT = 'muster_fence needs innodb_rollback_on_timeout = OFF';
  ELSEIF CONVERT(p_key USING utf8mb4) REGEXP '[[:cntrl:]]|/[.][.]?(/|$)' THEN
    SIGNAL SQLSTATE '22023' SET MESSAGE_TEXT = 'muster_fence: a key has no control character, and no "." or ".." segment';
  END IF;
  CALL muster_fence_announce_takeover(v_hash, p_token);
  SET innodb_lock_wait_timeout = 1, p_passed = FALSE;
  BEGIN
    DECLARE EXIT HANDLER FOR 1205 CALL muster_fence_find_former(p_key, v_hash, p_token, v_stored, p_end, p_refused);
    INSERT INTO muster_fence_slot (lock_key, token, slot) VALUES (p_key, p_token, -p_slot), (p_key, p_token, 2147483647)
    ON DUPLICATE KEY UPDATE slot = slot;
    INSERT INTO muster_fence_token VALUES (p_key, 0) ON DUPLICATE KEY UPDATE token = token;
    SELECT token INTO v_stored FROM muster_fence_token WHERE lock_key = p_key FOR UPDATE;
    IF v_stored > p_token THEN
      SET v_message = CONCAT('token ', p_token, ' is stale: the lock ', LEFT(CONVERT(p_key USING utf8mb4), 60),
                             ' has a newer holder');
      SIGNAL SQLSTATE 'MF001' SET MESSAGE_TEXT = v_message;
    ELSEIF v_stored BETWEEN 1 AND p_token - 1 THEN
      DELETE FROM muster_fence_slot WHERE lock_key = p_key AND token = v_stored AND slot BETWEEN 1 AND 2147483646;
      DELETE FROM muster_fence_slot WHERE lock_key = p_key AND token = v_stored AND slot = 0;
      DELETE FROM muster_fence_slot WHERE lock_key = p_key AND token = v_stored AND slot = 2147483647;
    END IF;
    UPDATE muster_fence_token SET token = p_token WHERE lock_key = p_key;
    DELETE FROM muster_fence_slot WHERE lock_key = p_key AND token = p_token AND slot = -p_slot;
    -- This comes last, so that a call that is interrupted leaves no way in.
    UPDATE muster_fence_slot SET is_open = TRUE WHERE lock_key = p_key AND token = p_token AND slot = 0;
    SET p_passed = TRUE;
  END;
  SET innodb_lock_wait_timeout = v_timeout;
END//

-- One attempt to pass, with the definer's rights.
CREATE PROCEDURE IF NOT EXISTS muster_fence_try(p_key VARBINARY(1024), p_token BIGINT, p_end BOOL, OUT p_passed BOOL,
                                                INOUT p_refused VARCHAR(16000) CHARACTER SET ascii) SQL SECURITY DEFINER
BEGIN
  DECLARE v_slot INT DEFAULT @muster_fence_slot;
  IF NOT IS_USED_LOCK(CONCAT('muster_fence.', COALESCE(v_slot, 0))) <=> CONNECTION_ID() THEN
    CALL muster_fence_take_slot(v_slot);
  END IF;
  INSERT INTO muster_fence_slot (lock_key, token, slot) VALUES (p_key, p_token, v_slot) ON DUPLICATE KEY UPDATE slot = slot;
  -- The insert locks a door that exists in shared mode, and a new one exclusively. So a new holder's first transaction
  -- takes over while its others wait, and none has a lock to upgrade.
  BEGIN
    DECLARE EXIT HANDLER FOR 1062
      SELECT is_open INTO p_passed FROM muster_fence_slot WHERE lock_key = p_key AND token = p_token AND slot = 0
      LOCK IN SHARE MODE;
    INSERT INTO muster_fence_slot (lock_key, token, slot) VALUES (p_key, p_token, 0);
  END;
  IF p_passed IS NOT TRUE THEN
    CALL muster_fence_take_over(p_key, p_token, v_slot, p_end, p_passed, p_refused);
  END IF;
END//

-- This has the caller's rights, since an account may always end its own connections, which the definer perhaps may not.
CREATE PROCEDURE IF NOT EXISTS muster_fence(p_key VARCHAR(4096) CHARACTER SET utf8mb4, p_token BIGINT)
SQL SECURITY INVOKER
BEGIN
  DECLARE v_key VARBINARY(16400) DEFAULT CONCAT('/', TRIM(BOTH '/' FROM CAST(p_key AS BINARY)));
  DECLARE v_began DATETIME(6) DEFAULT UTC_TIMESTAMP(6);
  -- The wait must end before MariaDB's max_statement_time does, or no call would ever end a frozen holder.
  DECLARE v_grace_s DOUBLE DEFAULT LEAST(5, COALESCE(/*M! NULLIF(@@max_statement_time, 0) / 2, */ 5));
  DECLARE v_refused VARCHAR(16000) CHARACTER SET ascii DEFAULT '';
  DECLARE v_connection BIGINT UNSIGNED;
  DECLARE v_passed BOOL;
  -- A savepoint outlives its statement only in a transaction.
  DECLARE EXIT HANDLER FOR 1305 SIGNAL SQLSTATE '25P01'
    SET MESSAGE_TEXT = 'muster_fence protects nothing outside a transaction; BEGIN one first';
  SAVEPOINT muster_fence;
  RELEASE SAVEPOINT muster_fence;
  BEGIN
    -- An error does not end a transaction here, so a caller that ignored it could go on to write and commit.
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN
      ROLLBACK AND NO CHAIN NO RELEASE;
      START TRANSACTION READ ONLY;
      RESIGNAL;
    END;
    WHILE LOCATE('//', v_key) DO
      SET v_key = REPLACE(v_key, '//', '/');
    END WHILE;
    IF (LENGTH(p_key) > 0 AND LENGTH(v_key) <= 1024 AND p_token > 0) IS NOT TRUE THEN
      SIGNAL SQLSTATE '22023' SET MESSAGE_TEXT = 'muster_fence needs a lock''s key of at most 1024 bytes and a token above 0';
    ELSEIF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
      SIGNAL SQLSTATE '25006' SET MESSAGE_TEXT = 'muster_fence needs a transaction that can write, on the primary';
    END IF;
    REPEAT
      -- The attempt that ends the former holder's connections first waits its own second.
      CALL muster_fence_try(v_key, p_token, TIMESTAMPDIFF(MICROSECOND, v_began, UTC_TIMESTAMP(6)) / 1e6 + 1.5 > v_grace_s,
                            v_passed, v_refused);
      WHILE v_refused <> '' DO
        SET v_connection = SUBSTRING_INDEX(v_refused, ',', 1), v_refused = SUBSTRING(v_refused, LOCATE(',', v_refused) + 1);
        BEGIN
          DECLARE CONTINUE HANDLER FOR 1094 BEGIN END;
          DECLARE EXIT HANDLER FOR 1095 SIGNAL SQLSTATE '42501' SET MESSAGE_TEXT =
            'muster_fence may not end a former holder''s connection; its definer needs CONNECTION ADMIN';
          KILL CONNECTION v_connection;
        END;
      END WHILE;
    UNTIL v_passed END REPEAT;
  END;
END//
DELIMITER ;
