// What every part of the core shares.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "agent/core/access.h"
#include "agent/core/model/replica.h"
#include "libclient/base/limits.h"
#include "libclient/base/timers.h"

namespace muster::core {

using namespace std::chrono_literals;
using base::Code;
using base::Duration;
using base::Error;
using base::Instant;
using base::kNever;
using base::Timer;
using base::Timers;
using base::to_ms;

struct Settings {
  AgentId agent{};  ///< New for each run of the process. The lowest live one keeps house, so older should be lower.
  std::string host;
  std::int64_t uid = 0;
  std::int64_t pid = 0;
  std::string space = "default";
  std::string database;  ///< For people.
  Duration event_retention = 2h;

  std::size_t max_keys = 2'000'000;
  std::size_t max_bytes = 1024 * base::kMiB;
  std::size_t max_connections = 16'384;
  std::size_t max_watches = 16'384;   ///< For each client.
  std::size_t max_requests = 16'384;  ///< In flight, for each client.

  // These trade memory against round trips, and change no result.
  std::size_t batch_bytes = 2 * base::kMiB;
  std::size_t recent_event_bytes = 4 * base::kMiB;
  std::size_t output_window_bytes = 64 * base::kKiB;
};

enum class Severity { kInfo, kWarning };

/// All that the core takes from the outside world other than time, bytes and the store's answers.
struct Environment {
  std::function<std::uint64_t()> random;  ///< Unpredictable, since secrets are made of it.
  std::function<void(Severity, const std::string&)> log;
};

struct Context {
  Settings settings;
  Environment environment;
  Access access;
  Instant now;
  Timers timers;
  Replica replica;
  AuthorPtr self;  ///< The author of what the agent does of its own accord.
  /// How many watchers and waiters want to hear promptly of other agents' commits.
  std::size_t interest = 0;
  /// What clients make the agent hold: in requests, with the work and sessions that they leave, and in large replies.
  std::size_t request_bytes = 0;
  std::size_t reply_bytes = 0;

  template <class Id>
  Id make_id() const {
    return static_cast<Id>(std::max<std::uint64_t>(environment.random() >> 1U, 1));
  }

  /// When a wait that a client asked for is over.
  Instant after_ms(std::int64_t wait_ms) const {
    constexpr std::int64_t kCenturyMs = std::int64_t{100} * 366 * 24 * 3600 * 1000;
    return now + std::chrono::milliseconds(std::clamp<std::int64_t>(wait_ms, 0, kCenturyMs));
  }

  Instant deadline(std::optional<std::int64_t> timeout_ms) const {
    return after_ms(timeout_ms.value_or(base::kDefaultRequestTimeout.count()));
  }
};

/// Adds to a total for as long as it lives.
class Share {
 public:
  Share() = default;
  explicit Share(std::size_t& total, std::size_t amount = 1) : total_(&total), amount_(amount) { total += amount; }
  Share(Share&& other) noexcept : total_(std::exchange(other.total_, nullptr)), amount_(other.amount_) {}
  Share& operator=(Share other) noexcept {
    std::swap(total_, other.total_);
    std::swap(amount_, other.amount_);
    return *this;
  }
  ~Share() {
    if (total_ != nullptr) *total_ -= amount_;
  }

 private:
  std::size_t* total_ = nullptr;
  std::size_t amount_ = 0;
};

}  // namespace muster::core
