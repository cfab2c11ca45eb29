#include "agent/store/postgres/fitness.h"

#include <fmt/format.h>

#include <cstdlib>

namespace muster::store {

Findings assess_postgres(const ServerFacts& facts) {
  const std::string version = "PostgreSQL " + facts["server_version"];
  if (std::strtol(facts["server_version"].c_str(), nullptr, 10) < kOldestPostgres) {
    return {refusal("version", fmt::format("the server is {}; Muster needs {} or later", version, kOldestPostgres))};
  }
  Findings findings{{"version", version}};
  for (const char* setting : {"fsync", "full_page_writes"}) {
    if (facts[setting] != "on") findings.push_back(unsafe_setting(facts, setting, "on"));
  }
  if (findings.size() == 1) findings.push_back({"durability", "commits reach the disk"});

  const std::string standbys = facts["synchronous_standby_names"];
  if (facts["transaction_read_only"] != "off") {
    findings.push_back({"replication", "the server is read-only, or is a standby", Finding::Verdict::kWait});
  } else if (standbys.empty()) {
    findings.push_back(
        {"replication", "none that is synchronous; before you rely on a failover, set synchronous_standby_names"});
  } else {
    findings.push_back({"replication", "commits wait for the standby " + standbys});
  }
  return findings;
}

}  // namespace muster::store
