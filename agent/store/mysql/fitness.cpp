#include "agent/store/mysql/fitness.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace muster::store {
namespace {

using ServerVersion = std::array<int, 3>;

constexpr ServerVersion kOldestMariadb{10, 6, 0};  // It brought SKIP LOCKED.
constexpr ServerVersion kOldestMysql{8, 0, 29};    // It brought CREATE PROCEDURE IF NOT EXISTS.

ServerVersion parse_server_version(std::string_view text) {
  ServerVersion version{};
  for (int& part : version) {
    const char* end = std::from_chars(text.begin(), text.end(), part).ptr;
    text = std::string_view(end, text.end()).substr(end == text.end() ? 0 : 1);
  }
  return version;
}

/// The start of the names of semi-synchronous replication's variables, or nothing if it is not enabled.
std::string semi_sync_prefix(const ServerFacts& facts) {
  for (const std::string prefix : {"rpl_semi_sync_source", "rpl_semi_sync_master"}) {
    if (facts[prefix + "_enabled"] == "ON" && facts["log_bin"] == "ON") return prefix;
  }
  return "";
}

bool is_galera(const ServerFacts& facts) { return facts["wsrep_on"] == "ON"; }
bool is_group_member(const ServerFacts& facts) { return !facts["group_replication_group_name"].empty(); }

void assess_durability(const ServerFacts& facts, Findings& findings) {
  const std::size_t before = findings.size();
  const auto refuse = [&](const char* setting, std::initializer_list<std::string_view> unsafe, const char* safe) {
    if (std::ranges::count(unsafe, facts[setting]) > 0) findings.push_back(unsafe_setting(facts, setting, safe));
  };
  refuse("innodb_flush_log_at_trx_commit", {"0", "2"}, "1");
  refuse("innodb_flush_method", {"nosync", "littlesync"}, "O_DIRECT or fsync");
  refuse("innodb_doublewrite", {"OFF", "DETECT_ONLY"}, "ON");
  if (facts["log_bin"] == "ON" && facts["sync_binlog"] != "1")
    findings.push_back(unsafe_setting(facts, "sync_binlog", "1"));
  if (findings.size() == before) findings.push_back({"durability", "commits reach the disk"});
}

Finding assess_replication(const ServerFacts& facts) {
  if (facts["read_only"] != "OFF" || facts["innodb_read_only"] == "ON") {
    return {"replication", "the server is read-only", Finding::Verdict::kWait};
  }
  const std::string semi_sync = semi_sync_prefix(facts);
  if (!semi_sync.empty() && facts[semi_sync + "_status"] != "ON") {
    return {"replication",
            fmt::format("semi-synchronous replication has stopped waiting, as it does after {0}_timeout, so a failover "
                        "would lose acknowledged writes, under AFTER_SYNC and AFTER_COMMIT alike; bring a replica "
                        "back, or set {0}_enabled=OFF",
                        semi_sync),
            Finding::Verdict::kWait, "semi_sync_fallback"};
  }
  if (!semi_sync.empty()) return {"replication", "commits wait for a semi-synchronous replica"};
  if (is_galera(facts)) return {"replication", "Galera; the agent sets wsrep_sync_wait for its session"};
  if (is_group_member(facts))
    return {"replication", "Group Replication; the agent sets its session's consistency to BEFORE"};
  return {"replication",
          "none that is synchronous; before you rely on a failover, turn on semi-synchronous replication"};
}

/// An expression that is true while the settings that were judged keep their values.
std::string settings_unchanged(const ServerFacts& facts) {
  std::string condition = "TRUE";
  for (const char* name :
       {"server_id", "read_only", "sync_binlog", "innodb_flush_log_at_trx_commit", "innodb_doublewrite", "wsrep_on",
        "rpl_semi_sync_master_enabled", "rpl_semi_sync_source_enabled", "server_uuid", "rpl_semi_sync_master_timeout",
        "rpl_semi_sync_source_timeout", "rpl_semi_sync_master_wait_no_slave", "rpl_semi_sync_source_wait_no_replica"}) {
    const std::string value = facts[name];
    if (value.empty()) continue;
    // SHOW spells out a switch that an expression gives as a number.
    const std::string digit = value == "ON" ? "1" : "0";
    const std::string alias = value == "ON" || value == "OFF" ? digit : value;
    condition += fmt::format(" AND CAST(@@global.{} AS BINARY) IN (0x{}, 0x{})", name, absl::BytesToHexString(value),
                             absl::BytesToHexString(alias));
  }
  return condition;
}

}  // namespace

Findings assess_mysql(const ServerFacts& facts) {
  const std::string product = is_mariadb(facts) ? "MariaDB" : "MySQL";
  const ServerVersion version = parse_server_version(facts["version"]);
  const ServerVersion oldest = is_mariadb(facts) ? kOldestMariadb : kOldestMysql;
  const std::string name = fmt::format("{} {}", product, fmt::join(version, "."));
  if (version < oldest) {
    return {
        refusal("version", fmt::format("the server is {}; Muster needs {} or later", name, fmt::join(oldest, ".")))};
  }
  Findings findings{{"version", name}};
  assess_durability(facts, findings);
  findings.push_back(assess_replication(facts));
  if (facts["slave_running"] == "ON" && facts["read_only"] == "OFF") {
    findings.push_back(refusal("replication",
                               "the server is a replica that can be written, so it and its source could each grant a "
                               "lock; set read_only=ON on it",
                               "writable_replica"));
  }
  if (std::stoull(facts["max_allowed_packet"]) < kMysqlPacketBytes) {
    findings.push_back(
        refusal("settings", fmt::format("the server's max_allowed_packet is {} bytes; Muster needs 4M or more",
                                        facts["max_allowed_packet"])));
  }
  if (facts["log_bin"] == "ON" && facts["binlog_format"] == "STATEMENT") {
    findings.push_back(refusal("settings", "the server has binlog_format=STATEMENT; Muster needs ROW or MIXED"));
  }
  return findings;
}

std::string mysql_server_id(const ServerFacts& facts) {
  return is_mariadb(facts) ? facts["server_id"] : facts["server_uuid"];
}

bool commits_wait_for_replica(const ServerFacts& facts) {
  // The timeout cannot be turned off. MySQL's longest is 49 days, and stands for never.
  constexpr std::uint64_t kNeverMs = 4'294'967'295;
  const std::string semi_sync = semi_sync_prefix(facts);
  if (semi_sync.empty()) return is_galera(facts);
  const bool waits_if_alone =
      facts[semi_sync + "_wait_no_slave"] == "ON" || facts[semi_sync + "_wait_no_replica"] == "ON";
  return waits_if_alone && facts[semi_sync + "_status"] == "ON" &&
         std::stoull(facts[semi_sync + "_timeout"]) >= kNeverMs;
}

std::string mysql_session_script(const ServerFacts& facts) {
  std::string script =
      fmt::format("PREPARE muster_test_settings FROM 'SET @muster_passed = ({})';", settings_unchanged(facts));
  // With these, each transaction first waits until its node has applied all that the cluster has committed.
  if (is_galera(facts)) script += "SET SESSION wsrep_sync_wait = 7;";
  if (is_group_member(facts)) script += "SET SESSION group_replication_consistency = 'BEFORE';";

  const std::string semi_sync = semi_sync_prefix(facts);
  if (!semi_sync.empty()) {
    // The status is OFF only if that risk was accepted. A change back ends the connection too, so `status` stays true.
    script += fmt::format(fmt::runtime(statement(Dialect::kMysql, "prepare_semi_sync_test")),
                          fmt::arg("status", semi_sync + "_status"),
                          fmt::arg("value", facts[semi_sync + "_status"] == "ON" ? "ON" : "OFF"),
                          fmt::arg("schema", is_mariadb(facts) ? "information_schema" : "performance_schema"));
  }
  const bool cluster = is_galera(facts) || is_group_member(facts);
  const bool shows_early = !semi_sync.empty() || (facts["log_bin"] != "ON" && !cluster);
  return script + fmt::format("SET @muster_semi_sync = {}, @muster_cluster = {}, @muster_shows_early = {}",
                              !semi_sync.empty(), cluster, shows_early);
}

}  // namespace muster::store
