// The contract of agent/core/model/store_calls.h is tested on the database that $MUSTER_TEST_DB names.
#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <limits>
#include <string>
#include <vector>

#include "tests/store/blocking_store.h"
#include "tests/support/database.h"

namespace muster::test {

using core::Outcome;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

inline constexpr std::int64_t kEndOfTime = std::numeric_limits<std::int64_t>::max();

/// Two agents that have joined a new namespace. Tests share the tables, so each also shows that namespaces keep apart.
class StoreTest : public testing::Test {
 protected:
  StoreTest() {
    one.join();
    two.join();
  }

  static std::string new_namespace() {
    static int count = 0;
    return fmt::format("space{}", ++count);
  }

  Database& database = Database::shared();
  store::Options options{.url = database.url(), .namespace_name = new_namespace()};
  BlockingStore one{options, 1};
  BlockingStore two{options, 2};
};

/// Each as "REVISION KEY=VALUE".
inline std::vector<std::string> shown(const std::vector<core::Record>& records) {
  std::vector<std::string> lines;
  lines.reserve(records.size());
  for (const auto& record : records)
    lines.push_back(fmt::format("{} {}={}", record.revision(), record.key(), record.value()));
  return lines;
}

inline std::vector<std::string> shown(const std::vector<core::Event>& events) {
  std::vector<core::Record> records(events.size());
  std::ranges::transform(events, records.begin(), &core::Event::record);
  return shown(records);
}

}  // namespace muster::test
