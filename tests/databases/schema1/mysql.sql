-- A dump of what muster-agent 0.1.0 stored, with its views and routines. upgrade_test.cpp says what is in it.
SET NAMES utf8mb4;
CREATE TABLE `muster_agent` (
  `registry` bigint(20) NOT NULL,
  `agent` bigint(20) NOT NULL,
  `epoch` bigint(20) NOT NULL,
  `beat` bigint(20) NOT NULL,
  `applied` bigint(20) NOT NULL DEFAULT 0,
  `host` varbinary(1024) NOT NULL,
  `pid` bigint(20) NOT NULL,
  `version` varbinary(255) NOT NULL,
  `started_ms` bigint(20) NOT NULL,
  `beat_ms` bigint(20) NOT NULL,
  `flushes` bigint(20) NOT NULL DEFAULT 0,
  PRIMARY KEY (`registry`,`agent`)
) ENGINE=InnoDB DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci;
INSERT INTO `muster_agent` VALUES
(6101444048762352916,3863088577928023605,1,4,9,0x7765622D31,25041,0x302E312E30,1798890800485,1798890802487,0);
CREATE TABLE `muster_checkpoint` (
  `registry` bigint(20) NOT NULL,
  `revision` bigint(20) NOT NULL DEFAULT 0,
  `oldest` bigint(20) NOT NULL DEFAULT 0,
  PRIMARY KEY (`registry`)
) ENGINE=InnoDB DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci;
INSERT INTO `muster_checkpoint` VALUES
(6101444048762352916,10,0);
/*!50001 CREATE VIEW `muster_client_heartbeat` AS SELECT
 NULL AS `namespace`,
 NULL AS `session_id`,
 NULL AS `client_name`,
 NULL AS `host`,
 NULL AS `uid`,
 NULL AS `pid`,
 NULL AS `timeout_ms`,
 NULL AS `evicted`,
 NULL AS `agent`,
 NULL AS `last_heartbeat_at` */;
CREATE TABLE `muster_counter` (
  `registry` bigint(20) NOT NULL,
  `namespace` varbinary(255) NOT NULL,
  `head` bigint(20) NOT NULL DEFAULT 0,
  `head_batch` bigint(20) NOT NULL DEFAULT 0,
  `turn_agent` bigint(20) NOT NULL DEFAULT 0,
  `turn_from_ms` bigint(20) NOT NULL DEFAULT 0,
  `turn_until_ms` bigint(20) NOT NULL DEFAULT 0,
  PRIMARY KEY (`registry`),
  UNIQUE KEY `namespace` (`namespace`)
) ENGINE=InnoDB DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci;
INSERT INTO `muster_counter` VALUES
(6101444048762352916,0x64656661756C74,11,5954618090975484344,0,0,0);
/*!50001 CREATE VIEW `muster_data` AS SELECT
 NULL AS `namespace`,
 NULL AS `data_key`,
 NULL AS `data_value`,
 NULL AS `data_text`,
 NULL AS `revision`,
 NULL AS `session_id`,
 NULL AS `written_at`,
 NULL AS `client_name`,
 NULL AS `host`,
 NULL AS `uid`,
 NULL AS `pid` */;
/*!50001 CREATE VIEW `muster_data_change_event` AS SELECT
 NULL AS `namespace`,
 NULL AS `revision`,
 NULL AS `event_type`,
 NULL AS `data_key`,
 NULL AS `data_value`,
 NULL AS `data_text`,
 NULL AS `session_id`,
 NULL AS `written_at`,
 NULL AS `client_name`,
 NULL AS `host`,
 NULL AS `uid`,
 NULL AS `pid` */;
/*!50001 CREATE VIEW `muster_event` AS SELECT
 NULL AS `registry`,
 NULL AS `chunk`,
 NULL AS `events`,
 NULL AS `marks`,
 NULL AS `place`,
 NULL AS `revision`,
 NULL AS `time_ms`,
 NULL AS `action`,
 NULL AS `kind`,
 NULL AS `record_key`,
 NULL AS `detail`,
 NULL AS `author`,
 NULL AS `value`,
 NULL AS `owner` */;
/*!50001 CREATE VIEW `muster_lock` AS SELECT
 NULL AS `namespace`,
 NULL AS `lock_key`,
 NULL AS `place`,
 NULL AS `held`,
 NULL AS `token`,
 NULL AS `lock_limit`,
 NULL AS `lock_text`,
 NULL AS `session_id`,
 NULL AS `written_at`,
 NULL AS `client_name`,
 NULL AS `host`,
 NULL AS `uid`,
 NULL AS `pid` */;
CREATE TABLE `muster_log` (
  `registry` bigint(20) NOT NULL,
  `last_revision` bigint(20) NOT NULL,
  `events` int(11) NOT NULL,
  `batch` bigint(20) NOT NULL,
  `time_ms` bigint(20) NOT NULL,
  `marks` bigint(20) NOT NULL,
  `bytes` int(11) NOT NULL,
  `entries` mediumblob NOT NULL,
  `vals` mediumblob NOT NULL,
  PRIMARY KEY (`registry`,`last_revision`)
) ENGINE=InnoDB DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci ROW_FORMAT=DYNAMIC;
INSERT INTO `muster_log` VALUES
(6101444048762352916,1,1,1996296257052886249,1798890800487,1,135,0x30313030303030303030363930303132303030303030303030303030383130303035313030303030303130303030303034303030303030303030303030303030303030302F636F6E6669672F6D6F64657B22686F7374223A227765622D31222C226E616D65223A227365747570222C22706964223A32353034332C22756964223A307D,0x74657374),
(6101444048762352916,2,1,6342805669119514711,1798890800489,65536,135,0x31313030303030303030363930303132303030303030303030303030383130303035313030303030303130303030303034303030303030303030303030303030303030302F636F6E6669672F6D6F64657B22686F7374223A227765622D31222C226E616D65223A227365747570222C22706964223A32353037382C22756964223A307D,0x6C697665),
(6101444048762352916,3,1,3630721536850021854,1798890800491,1,128,0x30313030303030303030363930303035303030303030303030303030373430303035313030303030303130303030303034303030303030303030303030303030303030302F676F6E657B22686F7374223A227765622D31222C226E616D65223A227365747570222C22706964223A32353037392C22756964223A307D,0x736F6F6E),
(6101444048762352916,4,1,7984629302006307086,1798890800492,4294967296,128,0x32313030303030303030363930303035303030303030303030303030373430303035313030303030303130303030303034303030303030303030303030303030303030302F676F6E657B22686F7374223A227765622D31222C226E616D65223A227365747570222C22706964223A32353038302C22756964223A307D,0x736F6F6E),
(6101444048762352916,5,1,6440307501221781167,1798890800494,1,130,0x30313030303030303030363930303037303030303030303030303030373630303035313030303030303130303030303034303030303030303030303030303030303030302FC3A92FE298837B22686F7374223A227765622D31222C226E616D65223A227365747570222C22706964223A32353038312C22756964223A307D,0x69742773),
(6101444048762352916,7,2,8680578023424199925,1798890800496,6,378,0x30303030313030303031333730303136303030303132323030303032373530303035323030303030303130303030303030343038363233303633363330323337383137303031303032303030303332373030343130303030303131303030303237353030303532303030303030313030303030303034303836323330363336333032333738313730333862353335316432623166323462617B226167656E74223A333836333038383537373932383032333630352C22617474656D7074223A302C2265766963746564223A66616C73652C22736563726574223A223862306663323563383931333763643039373566393663376263343266366536222C2274696D656F75745F6D73223A333630303030307D7B22686F7374223A227765622D31222C226E616D65223A22686F6C646572222C22706964223A32353038322C22756964223A307D2F6C6F636B732F612033386235333531643262316632346261303030303030303030303030303030327B226C696D6974223A317D,''),
(6101444048762352916,9,2,6314250720559524787,1798890800498,3,338,0x30303030313030303031333730303136303030303132323030303032373530303034393030303030303130303030303030323939393136373131393032323234313237333031303030303030303332343030313330303030303030303030303237353030303439303030303030313030303030303232393939313637313139303232323431323733323939663265396162663561333566397B226167656E74223A333836333038383537373932383032333630352C22617474656D7074223A302C2265766963746564223A66616C73652C22736563726574223A226335653064373836373065396436653864393265366666663832633933396436222C2274696D656F75745F6D73223A333630303030307D7B22686F7374223A227765622D31222C226E616D65223A22776562222C22706964223A32353038362C22756964223A307D2F73657276696365732F776562,0x7570),
(6101444048762352916,10,1,5970036033840840926,1798890803002,1,128,0x30313030303030303030363930303035303030303030303030303030373430303035313030303030303130303030303034303030303030303030303030303030303030302F6C6174657B22686F7374223A227765622D31222C226E616D65223A227365747570222C22706964223A32353039352C22756964223A307D,0x736F6F6E),
(6101444048762352916,11,1,5954618090975484344,1798890803004,65536,145,0x31313030303030303030363930303035303030303030303030303030373430303035313030303030303130303030303231303030303030303030303030303030303030302F6C6174657B22686F7374223A227765622D31222C226E616D65223A227365747570222C22706964223A32353039362C22756964223A307D,0x6E6F7420696E2074686520636865636B706F696E74);
CREATE TABLE `muster_place` (
  `place` int(11) NOT NULL,
  `entry` int(11) NOT NULL,
  PRIMARY KEY (`place`)
) ENGINE=InnoDB DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci;
INSERT INTO muster_place WITH RECURSIVE counted (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM counted WHERE n < 127)
SELECT 128 * high.n + low.n, 68 * (128 * high.n + low.n) FROM counted high, counted low WHERE high.n < 64;
/*!50001 CREATE VIEW `muster_present` AS SELECT
 NULL AS `namespace`,
 NULL AS `registry`,
 NULL AS `kind`,
 NULL AS `record_key`,
 NULL AS `value`,
 NULL AS `revision`,
 NULL AS `session_id`,
 NULL AS `written_at`,
 NULL AS `detail`,
 NULL AS `author` */;
CREATE TABLE `muster_record` (
  `registry` bigint(20) NOT NULL,
  `revision` bigint(20) NOT NULL,
  `time_ms` bigint(20) NOT NULL,
  `owner` bigint(20) NOT NULL,
  `bytes` int(11) NOT NULL,
  `kind` tinyint(3) unsigned NOT NULL,
  `record_key` varbinary(1100) NOT NULL,
  `author` blob NOT NULL,
  `detail` mediumblob NOT NULL,
  `value` mediumblob NOT NULL,
  PRIMARY KEY (`registry`,`kind`,`record_key`)
) ENGINE=InnoDB DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci ROW_FORMAT=DYNAMIC;
INSERT INTO `muster_record` VALUES
(6101444048762352916,2,1798890800489,0,16,0,0x2F636F6E6669672F6D6F6465,0x7B22686F7374223A227765622D31222C226E616D65223A227365747570222C22706964223A32353037382C22756964223A307D,'',0x6C697665),
(6101444048762352916,10,1798890803002,0,9,0,0x2F6C617465,0x7B22686F7374223A227765622D31222C226E616D65223A227365747570222C22706964223A32353039352C22756964223A307D,'',0x736F6F6E),
(6101444048762352916,9,1798890800498,2999167119022241273,15,0,0x2F73657276696365732F776562,0x7B22686F7374223A227765622D31222C226E616D65223A22776562222C22706964223A32353038362C22756964223A307D,'',0x7570),
(6101444048762352916,5,1798890800494,0,11,0,0x2FC3A92FE29883,0x7B22686F7374223A227765622D31222C226E616D65223A227365747570222C22706964223A32353038312C22756964223A307D,'',0x69742773),
(6101444048762352916,8,1798890800498,2999167119022241273,138,1,0x32393966326539616266356133356639,0x7B22686F7374223A227765622D31222C226E616D65223A22776562222C22706964223A32353038362C22756964223A307D,0x7B226167656E74223A333836333038383537373932383032333630352C22617474656D7074223A302C2265766963746564223A66616C73652C22736563726574223A226335653064373836373065396436653864393265366666663832633933396436222C2274696D656F75745F6D73223A333630303030307D,''),
(6101444048762352916,6,1798890800496,4086230636302378170,138,1,0x33386235333531643262316632346261,0x7B22686F7374223A227765622D31222C226E616D65223A22686F6C646572222C22706964223A32353038322C22756964223A307D,0x7B226167656E74223A333836333038383537373932383032333630352C22617474656D7074223A302C2265766963746564223A66616C73652C22736563726574223A223862306663323563383931333763643039373566393663376263343266366536222C2274696D656F75745F6D73223A333630303030307D,''),
(6101444048762352916,7,1798890800496,4086230636302378170,52,2,0x2F6C6F636B732F61203338623533353164326231663234626130303030303030303030303030303032,0x7B22686F7374223A227765622D31222C226E616D65223A22686F6C646572222C22706964223A32353038322C22756964223A307D,0x7B226C696D6974223A317D,'');
CREATE TABLE `muster_schema` (
  `version` int(11) NOT NULL,
  `compatible_from` int(11) NOT NULL,
  PRIMARY KEY (`version`)
) ENGINE=InnoDB DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci;
INSERT INTO `muster_schema` VALUES
(1,1);
CREATE TABLE `muster_spool` (
  `registry` bigint(20) NOT NULL,
  `agent` bigint(20) NOT NULL,
  `batch` bigint(20) NOT NULL,
  `place` bigint(20) NOT NULL,
  `events` int(11) NOT NULL,
  `marks` bigint(20) NOT NULL,
  `bytes` int(11) NOT NULL,
  `entries` mediumblob NOT NULL,
  `vals` mediumblob NOT NULL,
  PRIMARY KEY (`registry`,`agent`,`batch`,`place`)
) ENGINE=InnoDB DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci ROW_FORMAT=DYNAMIC;
DELIMITER ;;
CREATE PROCEDURE `muster_append`(p_registry BIGINT, p_agent BIGINT, p_epoch BIGINT, p_base BIGINT, p_base_batch BIGINT,
                               p_batch BIGINT, p_spooled BIGINT, p_floor BIGINT, p_turn_ms BIGINT, p_silences BLOB,
                               p_breaking_marks BIGINT, p_breaks LONGBLOB, p_events INT, p_marks BIGINT,
                               p_entries MEDIUMBLOB, p_vals MEDIUMBLOB)
    SQL SECURITY INVOKER
BEGIN
  DECLARE v_bytes INT DEFAULT LENGTH(@muster_entries := p_entries) + LENGTH(@muster_vals := p_vals);
  DECLARE v_outcome, v_head, v_head_batch, v_new_head, v_turn_from_ms, v_turn_until_ms, v_oldest, v_now BIGINT;
  DECLARE v_current, v_conflict BOOL DEFAULT FALSE;
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
  START TRANSACTION;
  attempt: BEGIN
    DECLARE EXIT HANDLER FOR 1205, 1213 BEGIN ROLLBACK; SET v_outcome = 3; END;
    SELECT head, head_batch, GREATEST(head, p_floor) + p_spooled + p_events, turn_from_ms,
           IF(turn_agent = p_agent, 0, turn_until_ms)
    INTO v_head, v_head_batch, v_new_head, v_turn_from_ms, v_turn_until_ms
    FROM muster_counter WHERE registry = p_registry FOR UPDATE;
    -- On a server that has turned read-only this finds nothing, and muster_read then says why.
    SELECT epoch = p_epoch, oldest, FLOOR(UNIX_TIMESTAMP(NOW(3)) * 1000) INTO v_current, v_oldest, v_now
    FROM muster_checkpoint c LEFT JOIN muster_agent a ON a.registry = p_registry AND agent = p_agent
    WHERE c.registry = p_registry AND CONCAT(@@global.read_only) IN ('0', 'OFF');
    IF v_current AND p_spooled > 0 THEN
      SELECT SUM(events) = p_spooled AND MAX(place + events) = p_spooled INTO v_current FROM muster_spool
      WHERE registry = p_registry AND agent = p_agent AND batch = p_batch AND place < p_spooled FOR UPDATE;
    END IF;
    SET v_outcome = IF(v_now >= v_turn_from_ms AND v_now < v_turn_until_ms, 3, IF(v_current, 1, 4));
    IF v_outcome <> 1 THEN
      LEAVE attempt;
    END IF;
    IF v_head <> p_base OR v_head_batch <> p_base_batch THEN
      CALL muster_conflicts(p_registry, p_base, p_base_batch, p_breaking_marks, p_breaks, v_conflict);
    END IF;
    WHILE LENGTH(p_silences) > 0 AND NOT v_conflict DO
      SELECT COALESCE(MAX(beat), 0) <> CAST(SUBSTRING_INDEX(SUBSTRING_INDEX(p_silences, ',', 1), ':', -1) AS SIGNED)
      INTO v_conflict FROM muster_agent
      WHERE registry = p_registry AND agent = CAST(SUBSTRING_INDEX(p_silences, ':', 1) AS SIGNED) FOR UPDATE;
      SET p_silences = SUBSTRING(p_silences, LOCATE(',', p_silences) + 1);
    END WHILE;
    IF v_conflict IS NOT FALSE THEN
      UPDATE muster_counter SET turn_agent = p_agent, turn_from_ms = v_now, turn_until_ms = v_now + p_turn_ms
      WHERE registry = p_registry;
      SET v_outcome = 2;
      LEAVE attempt;
    END IF;
    IF p_spooled > 0 THEN
      INSERT INTO muster_log
      SELECT registry, v_new_head - p_events - p_spooled + place + events, events, batch, v_now, marks, bytes,
             entries, vals
      FROM muster_spool WHERE registry = p_registry AND agent = p_agent AND batch = p_batch AND place < p_spooled;
    END IF;
    IF p_events > 0 THEN
      INSERT INTO muster_log
      VALUES (p_registry, v_new_head, p_events, p_batch, v_now, p_marks, v_bytes, @muster_entries, @muster_vals);
    END IF;
    UPDATE muster_counter SET head = v_new_head, head_batch = p_batch, turn_until_ms = 0 WHERE registry = p_registry;
  END;
  COMMIT;
  SELECT v_new_head, v_oldest, p_base_batch, v_now, v_outcome;
  IF v_outcome > 2 THEN
    CALL muster_read(p_registry, p_agent, p_base);
  ELSEIF v_outcome = 2 OR v_head <> p_base THEN
    CALL muster_page(p_registry, p_agent, p_base, IF(v_outcome = 1, v_head, NULL), v_head);
  END IF;
  IF v_outcome = 1 AND p_spooled > 0 THEN
    DELETE FROM muster_spool WHERE registry = p_registry AND agent = p_agent;
  END IF;
END
;;
DELIMITER ;
DELIMITER ;;
CREATE PROCEDURE `muster_conflicts`(p_registry BIGINT, p_base BIGINT, p_base_batch BIGINT, p_marks BIGINT,
                                  p_breaks LONGBLOB, OUT p_conflict BOOL)
    SQL SECURITY INVOKER
BEGIN
  DECLARE v_marked BOOL;
  SELECT MAX(oldest <= p_base AND (p_base = 0 OR (p_base > last_revision - events AND batch = p_base_batch)))
         IS NOT TRUE, MAX(last_revision > p_base AND marks & p_marks)
  INTO p_conflict, v_marked FROM muster_checkpoint c LEFT JOIN muster_log l FORCE INDEX (PRIMARY)
    ON l.registry = p_registry AND last_revision >= p_base
  WHERE c.registry = p_registry;
  IF v_marked AND NOT p_conflict THEN
    -- Pruning may have gone on meanwhile.
    SET @muster_query = CONCAT(
      'SELECT oldest > ', p_base, ' OR EXISTS (SELECT 1 FROM muster_event WHERE registry = ', p_registry,
      ' AND chunk > ', p_base, ' AND marks & ', p_marks, ' AND revision > ', p_base, ' AND (', p_breaks,
      ')) INTO @muster_broken FROM muster_checkpoint WHERE registry = ', p_registry);
    PREPARE muster_query FROM @muster_query;
    EXECUTE muster_query;
    SET p_conflict = @muster_broken;
  END IF;
END
;;
DELIMITER ;
DELIMITER ;;
CREATE PROCEDURE `muster_fold`(p_registry BIGINT, p_after BIGINT, p_goal BIGINT, OUT p_records BIGINT)
    SQL SECURITY INVOKER
BEGIN
  -- The marks of deletes start at bit 32.
  DELETE muster_record FROM muster_event e STRAIGHT_JOIN muster_record
    ON muster_record.registry = p_registry AND muster_record.kind = e.kind AND muster_record.record_key = e.record_key
  WHERE e.registry = p_registry AND chunk > p_after AND chunk <= p_goal AND marks >> 32 AND action = 2;
  SET p_records = ROW_COUNT();
  -- Grouping by a hash keeps the temporary table's rows, which have a fixed size, small enough for memory. In order,
  -- each chunk is read once, and without the LIMIT the order would be dropped.
  INSERT INTO muster_record
  SELECT p_registry, e.revision, e.time_ms, e.owner, LENGTH(e.record_key) + LENGTH(e.detail) + LENGTH(e.value), e.kind,
         e.record_key, e.author, e.detail, e.value
  FROM (SELECT MAX(chunk) AS chunk, MAX(revision) AS latest FROM muster_event
        WHERE registry = p_registry AND chunk > p_after AND chunk <= p_goal
        GROUP BY kind, LENGTH(record_key),
                 CAST(IF(LENGTH(record_key) <= 64, record_key, SHA2(record_key, 256)) AS BINARY(64))
        ORDER BY latest LIMIT 1000000000) winners
  STRAIGHT_JOIN muster_event e
    ON e.registry = p_registry AND e.chunk = winners.chunk AND e.place = latest - winners.chunk + e.events - 1
  WHERE e.action <> 2
  ON DUPLICATE KEY UPDATE revision = VALUES(revision), time_ms = VALUES(time_ms), owner = VALUES(owner),
    bytes = VALUES(bytes), author = VALUES(author), detail = VALUES(detail), value = VALUES(value);
  -- An update counts as two.
  SET p_records = p_records + ROW_COUNT() DIV 2;
END
;;
DELIMITER ;
DELIMITER ;;
CREATE PROCEDURE `muster_forget`(p_registry BIGINT, p_agent BIGINT, p_beat BIGINT)
    SQL SECURITY INVOKER
BEGIN
  DECLARE EXIT HANDLER FOR 1205, 1213 ROLLBACK;
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
  START TRANSACTION;
  DELETE FROM muster_agent WHERE registry = p_registry AND agent = p_agent AND beat = p_beat;
  IF ROW_COUNT() > 0 THEN
    DELETE FROM muster_spool WHERE registry = p_registry AND agent = p_agent;
  END IF;
  COMMIT;
END
;;
DELIMITER ;
DELIMITER ;;
CREATE PROCEDURE `muster_heartbeat`(p_registry BIGINT, p_agent BIGINT, p_epoch BIGINT, p_beat BIGINT, p_applied BIGINT,
                                  p_after BIGINT, p_only BIGINT)
    SQL SECURITY INVOKER
BEGIN
  CALL muster_require_writable();
  UPDATE muster_agent SET beat = p_beat, applied = p_applied, beat_ms = UNIX_TIMESTAMP(NOW(3)) * 1000
  WHERE registry = p_registry AND agent = p_agent AND epoch = p_epoch;
  SELECT ROW_COUNT() = 0;
  SELECT agent, beat, applied, host, pid, version, started_ms, beat_ms FROM muster_agent
  WHERE registry = p_registry AND p_only IN (0, agent) ORDER BY agent;
  CALL muster_read(p_registry, p_agent, p_after);
END
;;
DELIMITER ;
DELIMITER ;;
CREATE PROCEDURE `muster_join`(p_namespace VARBINARY(255), p_new_registry BIGINT, p_agent BIGINT, p_epoch BIGINT,
                             p_beat BIGINT, p_host VARBINARY(1024), p_pid BIGINT, p_version VARBINARY(255))
    SQL SECURITY INVOKER
BEGIN
  DECLARE v_registry, v_head, v_oldest, v_checkpoint, v_now BIGINT;
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
  START TRANSACTION;
  SELECT registry INTO v_registry FROM muster_counter WHERE namespace = p_namespace;
  IF v_registry IS NULL THEN
    INSERT INTO muster_counter (registry, namespace) VALUES (p_new_registry, p_namespace)
    ON DUPLICATE KEY UPDATE head = head;
    SELECT registry INTO v_registry FROM muster_counter WHERE namespace = p_namespace;
    INSERT INTO muster_checkpoint (registry) VALUES (v_registry) ON DUPLICATE KEY UPDATE oldest = oldest;
  END IF;
  SELECT head INTO v_head FROM muster_counter WHERE registry = v_registry FOR UPDATE;
  SELECT oldest, revision INTO v_oldest, v_checkpoint FROM muster_checkpoint WHERE registry = v_registry;
  SET v_now = UNIX_TIMESTAMP(NOW(3)) * 1000;
  INSERT INTO muster_agent (registry, agent, epoch, beat, host, pid, version, started_ms, beat_ms)
  VALUES (v_registry, p_agent, p_epoch, p_beat, p_host, p_pid, p_version, v_now, v_now)
  ON DUPLICATE KEY UPDATE epoch = GREATEST(epoch, p_epoch), beat = GREATEST(beat, p_beat), host = p_host, pid = p_pid,
                          version = p_version, beat_ms = v_now;
  COMMIT;
  DELETE FROM muster_spool WHERE registry = v_registry AND agent = p_agent;
  SELECT v_registry, v_head, v_oldest, v_checkpoint, v_now;
END
;;
DELIMITER ;
DELIMITER ;;
CREATE PROCEDURE `muster_measure`(p_registry BIGINT, p_after BIGINT, INOUT p_goal BIGINT, p_events BIGINT,
                                p_max_bytes BIGINT)
    SQL SECURITY INVOKER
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
END
;;
DELIMITER ;
DELIMITER ;;
CREATE PROCEDURE `muster_page`(p_registry BIGINT, p_agent BIGINT, p_after BIGINT, p_goal BIGINT, p_flushed BIGINT)
    SQL SECURITY INVOKER
BEGIN
  DECLARE v_head, v_oldest, v_anchor, v_bytes BIGINT;
  SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
  START TRANSACTION READ ONLY;
  SELECT MAX(head), MAX(oldest), COALESCE(p_goal, MAX(head)), SUM(bytes),
         MAX(IF(p_after > last_revision - events AND p_after >= oldest, batch, 0))
  INTO v_head, v_oldest, p_goal, v_bytes, v_anchor
  FROM muster_counter JOIN muster_checkpoint USING (registry) LEFT JOIN muster_log l FORCE INDEX (PRIMARY)
    ON l.registry = p_registry AND last_revision BETWEEN p_after AND CAST(p_after AS UNSIGNED) + 10000
  WHERE muster_counter.registry = p_registry;
  SELECT v_head, v_oldest, v_anchor, FLOOR(UNIX_TIMESTAMP(NOW(3)) * 1000), p_goal;
  IF p_goal - p_after > 10000 OR (p_goal > p_after AND v_bytes > 4194304) THEN
    CALL muster_measure(p_registry, p_after, p_goal, 10000, 4194304);
  END IF;
  SELECT last_revision - events + 1, last_revision, batch, time_ms, entries, vals FROM muster_log FORCE INDEX (PRIMARY)
  WHERE registry = p_registry AND last_revision > p_after AND last_revision <= p_goal ORDER BY last_revision;
  COMMIT;
  -- With no binary log, InnoDB shows a commit just before it is on disk, and a crash could take back what was read.
  -- Any later commit flushes it.
  IF p_goal > p_flushed AND NOT @@global.log_bin THEN
    UPDATE muster_agent SET flushes = flushes + 1 WHERE registry = p_registry AND agent = p_agent;
    IF ROW_COUNT() = 0 THEN
      SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'this agent was silent for so long that it was forgotten';
    END IF;
  END IF;
END
;;
DELIMITER ;
DELIMITER ;;
CREATE PROCEDURE `muster_read`(p_registry BIGINT, p_agent BIGINT, p_after BIGINT)
    SQL SECURITY INVOKER
BEGIN
  DECLARE v_head, v_oldest, v_anchor BIGINT;
  SELECT head, oldest, head_batch INTO v_head, v_oldest, v_anchor
  FROM muster_counter JOIN muster_checkpoint USING (registry)
  WHERE registry = p_registry AND CONCAT(@@global.read_only) IN ('0', 'OFF');
  IF v_head = p_after THEN
    SELECT v_head, v_oldest, v_anchor, FLOOR(UNIX_TIMESTAMP(NOW(3)) * 1000);
  ELSEIF v_head IS NULL THEN
    SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'the server has turned read-only, or has lost the namespace';
  ELSE
    CALL muster_page(p_registry, p_agent, p_after, NULL, p_after);
  END IF;
END
;;
DELIMITER ;
DELIMITER ;;
CREATE PROCEDURE `muster_require_writable`()
    SQL SECURITY INVOKER
BEGIN
  IF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '25006' SET MESSAGE_TEXT = 'the server has turned read-only';
  END IF;
END
;;
DELIMITER ;
DELIMITER ;;
CREATE PROCEDURE `muster_scan`(p_registry BIGINT, p_kind INT, p_key VARBINARY(1100))
    SQL SECURITY INVOKER
BEGIN
  DECLARE v_rows BIGINT DEFAULT 10001;
  DECLARE v_found, v_bytes BIGINT;
  DECLARE v_fits BOOL;
  SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
  START TRANSACTION READ ONLY;
  REPEAT
    SELECT COUNT(*), COALESCE(SUM(bytes), 0) INTO v_rows, v_bytes
    FROM (SELECT bytes FROM muster_record FORCE INDEX (PRIMARY)
          WHERE registry = p_registry AND (kind > p_kind OR (kind = p_kind AND record_key > p_key))
          ORDER BY kind, record_key LIMIT v_rows) page;
    SET v_found = COALESCE(v_found, v_rows);
    CALL muster_shrink(v_rows, v_bytes, 4194304, v_fits);
  UNTIL v_fits END REPEAT;
  SELECT v_found > v_rows;
  SELECT kind, record_key, value, detail, owner, author, revision, time_ms FROM muster_record FORCE INDEX (PRIMARY)
  WHERE registry = p_registry AND (kind > p_kind OR (kind = p_kind AND record_key > p_key))
  ORDER BY kind, record_key LIMIT v_rows;
  COMMIT;
END
;;
DELIMITER ;
DELIMITER ;;
CREATE PROCEDURE `muster_shrink`(INOUT p_rows BIGINT, p_bytes BIGINT, p_max_bytes BIGINT, OUT p_fits BOOL)
    SQL SECURITY INVOKER
BEGIN
  SET p_fits = p_rows <= 1 OR p_bytes <= p_max_bytes;
  IF NOT p_fits THEN
    SET p_rows = GREATEST(1, p_rows * p_max_bytes * 9 DIV (p_bytes * 10));
  END IF;
END
;;
DELIMITER ;
DELIMITER ;;
CREATE PROCEDURE `muster_spool`(p_registry BIGINT, p_agent BIGINT, p_batch BIGINT, p_place BIGINT, p_events INT,
                              p_marks BIGINT, p_entries MEDIUMBLOB, p_vals MEDIUMBLOB)
    SQL SECURITY INVOKER
BEGIN
  DECLARE v_bytes INT DEFAULT LENGTH(@muster_entries := p_entries) + LENGTH(@muster_vals := p_vals);
  DELETE FROM muster_spool
  WHERE registry = p_registry AND agent = p_agent AND (p_place = 0 OR (batch = p_batch AND place >= p_place));
  INSERT INTO muster_spool
  VALUES (p_registry, p_agent, p_batch, p_place, p_events, p_marks, v_bytes, @muster_entries, @muster_vals);
END
;;
DELIMITER ;
DELIMITER ;;
CREATE PROCEDURE `muster_tidy`(p_registry BIGINT, p_cutoff_ms BIGINT, p_stride BIGINT)
    SQL SECURITY INVOKER
BEGIN
  DECLARE v_head, v_checkpoint, v_oldest, v_folded, v_reach, v_young, v_first_ms BIGINT;
  DECLARE v_records BIGINT DEFAULT 0;
  DECLARE v_more BOOL DEFAULT FALSE;
  DECLARE EXIT HANDLER FOR 1205, 1213 BEGIN ROLLBACK; SELECT FALSE, 0, 0; END;
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
  CALL muster_require_writable();
  START TRANSACTION;
  SELECT revision, oldest INTO v_checkpoint, v_oldest FROM muster_checkpoint WHERE registry = p_registry
  FOR UPDATE SKIP LOCKED;
  IF v_checkpoint IS NOT NULL THEN
    SELECT head, head INTO v_head, v_folded FROM muster_counter WHERE registry = p_registry;
    IF v_head > v_checkpoint THEN
      CALL muster_measure(p_registry, v_checkpoint, v_folded, p_stride, 33554432);
      CALL muster_fold(p_registry, v_checkpoint, v_folded, v_records);
    END IF;
    SET v_more = v_folded < v_head;
    SELECT time_ms INTO v_first_ms FROM muster_log FORCE INDEX (PRIMARY)
    WHERE registry = p_registry AND last_revision > v_oldest ORDER BY last_revision LIMIT 1;
    IF v_first_ms < p_cutoff_ms THEN
      SET v_reach = v_folded;
      CALL muster_measure(p_registry, v_oldest, v_reach, p_stride, 33554432);
      SELECT last_revision INTO v_young FROM muster_log FORCE INDEX (PRIMARY)
      WHERE registry = p_registry AND last_revision > v_oldest AND last_revision <= v_reach AND time_ms >= p_cutoff_ms
      ORDER BY last_revision LIMIT 1;
      IF v_young IS NULL THEN
        SET v_more = v_more OR v_reach < v_folded;
      ELSE
        SELECT MAX(last_revision) INTO v_reach FROM muster_log WHERE registry = p_registry AND last_revision < v_young;
      END IF;
      DELETE FROM muster_log WHERE registry = p_registry AND last_revision >= v_oldest AND last_revision < v_reach;
      SET v_oldest = v_reach;
    END IF;
    UPDATE muster_checkpoint SET revision = v_folded, oldest = v_oldest WHERE registry = p_registry;
  END IF;
  COMMIT;
  SELECT v_more, LEAST(v_folded - v_checkpoint, p_stride), v_records;
END
;;
DELIMITER ;
/*!50001 DROP VIEW IF EXISTS `muster_client_heartbeat`*/;
/*!50001 CREATE ALGORITHM=UNDEFINED */
/*!50013 SQL SECURITY DEFINER */
/*!50001 VIEW `muster_client_heartbeat` AS select `s`.`namespace` AS `namespace`,`s`.`session_id` AS `session_id`,json_value(`s`.`author`,'$.name') AS `client_name`,json_value(`s`.`author`,'$.host') AS `host`,cast(json_value(`s`.`author`,'$.uid') as signed) AS `uid`,cast(json_value(`s`.`author`,'$.pid') as signed) AS `pid`,cast(json_value(`s`.`detail`,'$.timeout_ms') as signed) AS `timeout_ms`,json_contains(`s`.`detail`,'{"evicted": true}') AS `evicted`,cast(json_value(`s`.`detail`,'$.agent') as signed) AS `agent`,from_unixtime(`a`.`beat_ms` * 0.001) AS `last_heartbeat_at` from (`muster_present` `s` left join `muster_agent` `a` on(`a`.`registry` = `s`.`registry` and `a`.`agent` = cast(json_value(`s`.`detail`,'$.agent') as signed))) where `s`.`kind` = 1 */;
/*!50001 DROP VIEW IF EXISTS `muster_data`*/;
/*!50001 CREATE ALGORITHM=UNDEFINED */
/*!50013 SQL SECURITY DEFINER */
/*!50001 VIEW `muster_data` AS select `muster_present`.`namespace` AS `namespace`,convert(`muster_present`.`record_key` using utf8mb4) collate utf8mb4_bin AS `data_key`,`muster_present`.`value` AS `data_value`,convert(`muster_present`.`value` using utf8mb4) AS `data_text`,`muster_present`.`revision` AS `revision`,`muster_present`.`session_id` AS `session_id`,`muster_present`.`written_at` AS `written_at`,json_value(`muster_present`.`author`,'$.name') AS `client_name`,json_value(`muster_present`.`author`,'$.host') AS `host`,cast(json_value(`muster_present`.`author`,'$.uid') as signed) AS `uid`,cast(json_value(`muster_present`.`author`,'$.pid') as signed) AS `pid` from `muster_present` where `muster_present`.`kind` = 0 */;
/*!50001 DROP VIEW IF EXISTS `muster_data_change_event`*/;
/*!50001 CREATE ALGORITHM=UNDEFINED */
/*!50013 SQL SECURITY DEFINER */
/*!50001 VIEW `muster_data_change_event` AS select convert(`kept`.`namespace` using utf8mb4) collate utf8mb4_bin AS `namespace`,`kept`.`revision` AS `revision`,elt(`kept`.`action` + 1,'add','update','delete') AS `event_type`,convert(`kept`.`record_key` using utf8mb4) collate utf8mb4_bin AS `data_key`,`kept`.`value` AS `data_value`,convert(`kept`.`value` using utf8mb4) AS `data_text`,nullif(`kept`.`owner`,0) AS `session_id`,from_unixtime(`kept`.`time_ms` * 0.001) AS `written_at`,json_value(`kept`.`writer`,'$.name') AS `client_name`,json_value(`kept`.`writer`,'$.host') AS `host`,cast(json_value(`kept`.`writer`,'$.uid') as signed) AS `uid`,cast(json_value(`kept`.`writer`,'$.pid') as signed) AS `pid` from (select `n`.`namespace` AS `namespace`,`e`.`registry` AS `registry`,`e`.`chunk` AS `chunk`,`e`.`events` AS `events`,`e`.`marks` AS `marks`,`e`.`place` AS `place`,`e`.`revision` AS `revision`,`e`.`time_ms` AS `time_ms`,`e`.`action` AS `action`,`e`.`kind` AS `kind`,`e`.`record_key` AS `record_key`,`e`.`detail` AS `detail`,`e`.`author` AS `author`,`e`.`value` AS `value`,`e`.`owner` AS `owner`,convert(`e`.`author` using utf8mb4) AS `writer` from ((`muster_counter` `n` straight_join `muster_checkpoint` `c` on(`c`.`registry` = `n`.`registry`)) straight_join `muster_event` `e` on(`e`.`registry` = `n`.`registry`)) where `e`.`kind` = 0 and `e`.`revision` >= `c`.`oldest`) `kept` */;
/*!50001 DROP VIEW IF EXISTS `muster_event`*/;
/*!50001 CREATE ALGORITHM=UNDEFINED */
/*!50013 SQL SECURITY DEFINER */
/*!50001 VIEW `muster_event` AS select `muster_log`.`registry` AS `registry`,`muster_log`.`last_revision` AS `chunk`,`muster_log`.`events` AS `events`,`muster_log`.`marks` AS `marks`,`muster_place`.`place` AS `place`,`muster_log`.`last_revision` - `muster_log`.`events` + 1 + `muster_place`.`place` AS `revision`,`muster_log`.`time_ms` AS `time_ms`,cast(substr(`muster_log`.`entries`,`muster_place`.`entry` + 1,1) as signed) AS `action`,cast(substr(`muster_log`.`entries`,`muster_place`.`entry` + 3,3) as signed) AS `kind`,substr(`muster_log`.`entries`,cast(substr(`muster_log`.`entries`,`muster_place`.`entry` + 6,7) as signed),cast(substr(`muster_log`.`entries`,`muster_place`.`entry` + 13,4) as signed)) AS `record_key`,substr(`muster_log`.`entries`,cast(substr(`muster_log`.`entries`,`muster_place`.`entry` + 6,7) as signed) + cast(substr(`muster_log`.`entries`,`muster_place`.`entry` + 13,4) as signed),cast(substr(`muster_log`.`entries`,`muster_place`.`entry` + 17,7) as signed)) AS `detail`,substr(`muster_log`.`entries`,cast(substr(`muster_log`.`entries`,`muster_place`.`entry` + 24,7) as signed),cast(substr(`muster_log`.`entries`,`muster_place`.`entry` + 31,5) as signed)) AS `author`,substr(`muster_log`.`vals`,cast(substr(`muster_log`.`entries`,`muster_place`.`entry` + 36,7) as signed),cast(substr(`muster_log`.`entries`,`muster_place`.`entry` + 43,7) as signed)) AS `value`,cast(substr(`muster_log`.`entries`,`muster_place`.`entry` + 50,19) as signed) AS `owner` from (`muster_log` FORCE INDEX (PRIMARY) straight_join `muster_place` FORCE INDEX (PRIMARY) on(`muster_place`.`place` < `muster_log`.`events`)) */;
/*!50001 DROP VIEW IF EXISTS `muster_lock`*/;
/*!50001 CREATE ALGORITHM=UNDEFINED */
/*!50013 SQL SECURITY DEFINER */
/*!50001 VIEW `muster_lock` AS select `queues`.`namespace` AS `namespace`,convert(`queues`.`lock_key` using utf8mb4) collate utf8mb4_bin AS `lock_key`,`queues`.`place` AS `place`,`queues`.`place` <= `queues`.`lock_limit` and `queues`.`lock_limit` = `queues`.`first_limit` AS `held`,`queues`.`revision` AS `token`,`queues`.`lock_limit` AS `lock_limit`,convert(`queues`.`value` using utf8mb4) AS `lock_text`,`queues`.`session_id` AS `session_id`,`queues`.`written_at` AS `written_at`,json_value(`queues`.`author`,'$.name') AS `client_name`,json_value(`queues`.`author`,'$.host') AS `host`,cast(json_value(`queues`.`author`,'$.uid') as signed) AS `uid`,cast(json_value(`queues`.`author`,'$.pid') as signed) AS `pid` from (select `contenders`.`namespace` AS `namespace`,`contenders`.`registry` AS `registry`,`contenders`.`kind` AS `kind`,`contenders`.`record_key` AS `record_key`,`contenders`.`value` AS `value`,`contenders`.`revision` AS `revision`,`contenders`.`session_id` AS `session_id`,`contenders`.`written_at` AS `written_at`,`contenders`.`detail` AS `detail`,`contenders`.`author` AS `author`,`contenders`.`lock_key` AS `lock_key`,`contenders`.`lock_limit` AS `lock_limit`,row_number() over ( partition by `contenders`.`registry`,sha2(`contenders`.`lock_key`,256) order by `contenders`.`revision`) AS `place`,first_value(`contenders`.`lock_limit`) over ( partition by `contenders`.`registry`,sha2(`contenders`.`lock_key`,256) order by `contenders`.`revision`) AS `first_limit` from (select `p`.`namespace` AS `namespace`,`p`.`registry` AS `registry`,`p`.`kind` AS `kind`,`p`.`record_key` AS `record_key`,`p`.`value` AS `value`,`p`.`revision` AS `revision`,`p`.`session_id` AS `session_id`,`p`.`written_at` AS `written_at`,`p`.`detail` AS `detail`,`p`.`author` AS `author`,left(`p`.`record_key`,octet_length(`p`.`record_key`) - 33) AS `lock_key`,cast(json_value(`p`.`detail`,'$.limit') as signed) AS `lock_limit` from `muster_present` `p` where `p`.`kind` = 2) `contenders`) `queues` */;
/*!50001 DROP VIEW IF EXISTS `muster_present`*/;
/*!50001 CREATE ALGORITHM=UNDEFINED */
/*!50013 SQL SECURITY DEFINER */
/*!50001 VIEW `muster_present` AS select convert(`muster_counter`.`namespace` using utf8mb4) collate utf8mb4_bin AS `namespace`,`latest`.`registry` AS `registry`,`latest`.`kind` AS `kind`,`latest`.`record_key` AS `record_key`,`latest`.`value` AS `value`,`latest`.`revision` AS `revision`,nullif(`latest`.`owner`,0) AS `session_id`,from_unixtime(`latest`.`time_ms` * 0.001) AS `written_at`,nullif(convert(`latest`.`detail` using utf8mb4),'') AS `detail`,convert(`latest`.`author` using utf8mb4) AS `author` from ((select `versions`.`registry` AS `registry`,`versions`.`kind` AS `kind`,`versions`.`record_key` AS `record_key`,`versions`.`value` AS `value`,`versions`.`detail` AS `detail`,`versions`.`author` AS `author`,`versions`.`owner` AS `owner`,`versions`.`revision` AS `revision`,`versions`.`time_ms` AS `time_ms`,`versions`.`action` AS `action`,row_number() over ( partition by `versions`.`registry`,`versions`.`kind`,sha2(`versions`.`record_key`,256) order by `versions`.`revision` desc) AS `age` from (select `muster_record`.`registry` AS `registry`,`muster_record`.`kind` AS `kind`,`muster_record`.`record_key` AS `record_key`,`muster_record`.`value` AS `value`,`muster_record`.`detail` AS `detail`,`muster_record`.`author` AS `author`,`muster_record`.`owner` AS `owner`,`muster_record`.`revision` AS `revision`,`muster_record`.`time_ms` AS `time_ms`,0 AS `action` from `muster_record` union all select `e`.`registry` AS `registry`,`e`.`kind` AS `kind`,`e`.`record_key` AS `record_key`,`e`.`value` AS `value`,`e`.`detail` AS `detail`,`e`.`author` AS `author`,`e`.`owner` AS `owner`,`e`.`revision` AS `revision`,`e`.`time_ms` AS `time_ms`,`e`.`action` AS `action` from (`muster_checkpoint` `c` straight_join `muster_event` `e` on(`e`.`registry` between `c`.`registry` and `c`.`registry` + 0 and `e`.`chunk` > `c`.`revision`))) `versions`) `latest` join `muster_counter` on(`latest`.`registry` = `muster_counter`.`registry`)) where `latest`.`age` = 1 and `latest`.`action` <> 2 */;
