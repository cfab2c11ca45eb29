// Saying why a lock has not been granted yet.
#pragma once

#include <optional>
#include <string>

#include "libclient/cli/client.h"

namespace muster::cli {

/// After kNoticeDelay it names the lock's holder, or says that the agent has paused its grants. It goes on asking,
/// since a pause can begin at any time in a long wait. It never blocks, so that the grant and signals are not held up.
class QueueNotice {
 public:
  QueueNotice(Client& client, std::string key, bool wanted)
      : client_(client), key_(std::move(key)), due_(wanted ? now() + kNoticeDelay : kNever) {}

  /// Call it before each Client::wait. Returns the time by which to call it again.
  Time step();

 private:
  enum class Reason { kNone, kHolder, kPause };

  void report_holder() const;

  Client& client_;
  std::string key_;
  Time due_;
  std::optional<Request> status_;
  Reason reported_ = Reason::kNone;
};

}  // namespace muster::cli
