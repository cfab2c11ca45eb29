// The names of this host's users.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <sys/types.h>

#include <future>
#include <string>

namespace muster::io {

/// A look-up may go to a directory server that does not answer, and the event loop must not wait for that. So it runs
/// on a thread of its own, and its answer is kept.
class UserNames {
 public:
  /// Gives an empty name if the user has none, or if the answer has not come in 50 ms.
  std::string find(uid_t uid);

 private:
  using Clock = std::chrono::steady_clock;

  absl::flat_hash_map<uid_t, std::shared_future<std::string>> known_;
  std::shared_future<std::string> latest_;
  Clock::time_point forget_at_;
};

}  // namespace muster::io
