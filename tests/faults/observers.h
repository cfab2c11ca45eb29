// Clients that note what they are told.
#pragma once

#include <gmock/gmock.h>

#include <muster.hpp>
#include <mutex>

#include "libclient/wire/session_messages.h"
#include "tests/support/agent_process.h"
#include "tests/support/raw_client.h"

namespace muster::test {

using namespace std::chrono_literals;

/// What callbacks were told, in order, as lines such as "suspended", "lost" or "add /a=1". It must outlive its clients.
class Notes {
 public:
  void add(std::string line) {
    const std::lock_guard lock(mutex_);
    lines_.push_back(std::move(line));
  }

  std::vector<std::string> lines() const {
    const std::lock_guard lock(mutex_);
    return lines_;
  }

  [[nodiscard]] bool await(const std::string& line) const {
    return eventually([&] { return std::ranges::count(lines(), line) > 0; });
  }

  std::function<void()> note(const std::string& line) {
    return [this, line] { add(line); };
  }

  std::function<void(muster_state)> states() {
    return [this](muster_state state) { add(muster_state_name(state)); };
  }

  OnEvent events() {
    return [this](const muster_event& event) {
      std::string line = muster_event_name(event.type);
      if (event.entry != nullptr)
        line.append(" ").append(event.entry->key).append("=").append(view(event.entry->value));
      add(std::move(line));
    };
  }

 private:
  mutable std::mutex mutex_;
  std::vector<std::string> lines_;
};

inline Client connect(const AgentProcess& agent, Config config = {}) {
  config.socket_path = agent.socket();
  config.timeout = kPatience;
  return Client(config);
}

/// It never pings, and its session outlasts any test.
inline RawClient connect_raw(const AgentProcess& agent) {
  RawClient client(agent.socket());
  EXPECT_TRUE(client.call(wire::Hello{.session_timeout_ms = base::kMaxSessionTimeout.count()}));
  return client;
}

}  // namespace muster::test
