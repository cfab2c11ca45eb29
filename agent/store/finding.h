// What an inspection of a database finds, and which of its risks an operator may accept.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace muster::store {

/// The names that --accept-risk takes. docs/databases.md explains each.
inline constexpr auto kRisks = std::to_array<std::string_view>(
    {"fsync", "full_page_writes", "innodb_doublewrite", "innodb_flush_log_at_trx_commit", "innodb_flush_method",
     "semi_sync_fallback", "sync_binlog", "writable_replica"});

struct Finding {
  enum class Verdict {
    kFine,
    kAccepted,  ///< It is a risk that the operator has accepted.
    kWait,      ///< An agent cannot use the server now, and waits for that to pass.
    kRefused,   ///< An agent will not use the server until something is changed.
  };

  std::string_view topic;
  std::string text;  ///< It says what was found, and what to change.
  Verdict verdict = Verdict::kFine;
  std::string_view risk;  ///< The name by which it can be accepted, if it can.
};

using Findings = std::vector<Finding>;

}  // namespace muster::store
