// A fresh database with real agents on it, for tests that go through libmuster.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>
#include <memory>
#include <muster.hpp>
#include <mutex>
#include <string>
#include <vector>

#include "tests/support/agent_process.h"
#include "tests/support/database.h"
#include "tests/support/eventually.h"

inline void PrintTo(muster_status status, std::ostream* out) { *out << muster_status_name(status); }

namespace muster {
inline void PrintTo(const Result& result, std::ostream* out) {
  *out << muster_status_name(result.status()) << " " << result.message();
}
}  // namespace muster

namespace muster::test {

using namespace std::literals;
using std::chrono::milliseconds;
using testing::Contains;
using testing::HasSubstr;
using testing::Not;
using Lines = std::vector<std::string>;

/// For sessions that a test means to lose. The others have the default, which no stall of the machine uses up.
inline constexpr milliseconds kShortSession = 3s;

MATCHER_P(Is, status, "") { return arg.status() == status; }
#define ASSERT_OK(result) ASSERT_THAT(result, Is(MUSTER_OK))
#define EXPECT_OK(result) EXPECT_THAT(result, Is(MUSTER_OK))

/// What callbacks have said, from any thread. The callbacks that it makes share its lines, since a request that is
/// still open when a test ends is completed later, on its client's thread.
class Transcript {
 public:
  void add(std::string line) const {
    const std::lock_guard guard(shared_->mutex);
    shared_->lines.push_back(std::move(line));
  }

  Lines lines() const {
    const std::lock_guard guard(shared_->mutex);
    return shared_->lines;
  }

  /// All the lines, once there are `count` or patience has run out.
  Lines wait(std::size_t count) const {
    std::ignore = eventually([&] { return lines().size() >= count; });
    return lines();
  }

  [[nodiscard]] bool wait_for(const std::string& line) const {
    return eventually([&] { return std::ranges::count(lines(), line) > 0; });
  }

  /// Writes lines such as "add /a=1", "synced" and "leader x".
  OnEvent events() const {
    return [*this](const muster_event& event) {
      std::string line = muster_event_name(event.type);
      if (event.entry != nullptr) line += " " + std::string(event.entry->key) + "=" + event.entry->value.data;
      if (event.leader != nullptr) line += " " + std::string(event.leader->entry.value.data);
      add(event.status == MUSTER_OK ? line : line + " " + muster_status_name(event.status));
    };
  }

  std::function<void(muster_state)> states() const {
    return [*this](muster_state state) { add(muster_state_name(state)); };
  }

  std::function<void()> says(const std::string& line) const {
    return [*this, line] { add(line); };
  }

  /// Makes a request asynchronous, and writes "`what` ok" or its failure.
  Options outcome(const std::string& what) const {
    return {
        .done = [*this, what](const muster_result& result) { add(what + " " + muster_status_name(result.status)); }};
  }

 private:
  struct Shared {
    std::mutex mutex;
    Lines lines;
  };

  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

inline Client connect(const AgentProcess& agent, Config config = {}) {
  config.socket_path = agent.socket();
  if (config.timeout == 0ms) config.timeout = kPatience;
  return Client(config);
}

inline Lines keys_of(const Client& client, std::string_view path) {
  Lines keys;
  client.list(path, [&](const muster_entry& entry) { keys.emplace_back(entry.key); }).or_throw();
  return keys;
}

[[nodiscard]] inline bool queue_reaches(const Client& client, std::string_view lock, std::size_t length) {
  return eventually([&] { return client.locks(lock).or_throw()->count == length; });
}

/// Writes `value` to `prefix`0, `prefix`1 and so on.
inline void put_many(const Client& client, const std::string& prefix, int count, const std::string& value) {
  const std::size_t batch = std::clamp<std::size_t>((2 << 20) / (value.size() + 1), 1, 1000);
  for (int next = 0; next < count;) {
    Lines keys;
    while (next < count && keys.size() < batch) keys.push_back(prefix + std::to_string(next++));
    std::vector<muster_step> steps;
    for (const std::string& key : keys) steps.push_back({MUSTER_OP_PUT, key.c_str(), bytes(value)});
    client.txn(steps).or_throw();
  }
}

class Registry : public testing::Test {
 protected:
  void TearDown() override {
    if (HasFailure()) std::cerr << "The agent's log:\n" << agent_.log();
  }

  /// A second agent, as on another host. It starts when first asked for.
  AgentProcess& far_agent() {
    if (!far_agent_) far_agent_.emplace(url_);
    return *far_agent_;
  }

  Database& database_ = Database::shared();
  std::string url_ = database_.fresh();
  AgentProcess agent_{url_};
  std::optional<AgentProcess> far_agent_;
  Client client_ = connect(agent_, {.name = "tester"});
};

}  // namespace muster::test
