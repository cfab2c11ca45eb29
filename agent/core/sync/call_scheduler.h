// Decides which call goes next on the agent's one database connection.
#pragma once

#include <optional>
#include <vector>

#include "agent/core/sync/connector.h"
#include "agent/core/sync/poller.h"

namespace muster::core {

/// Until the agent has joined, only the connector makes calls. After that, the first source that is due does.
class CallScheduler {
 public:
  /// The sources are in order of priority.
  CallScheduler(const Timers& timers, Connector& connector, Poller& poller, std::vector<CallSource*> sources)
      : timers_(timers), connector_(connector), poller_(poller), sources_(std::move(sources)) {}

  /// The call to make now, if one is due and none is in flight. It lives until its answer.
  const Call* next_call();
  /// When `next_call` will have one, if nothing else happens first.
  Instant next_due() const;
  void answered(Answer answer);

 private:
  CallSource* choose() const;

  const Timers& timers_;
  Connector& connector_;
  Poller& poller_;
  std::vector<CallSource*> sources_;
  std::optional<Call> call_;
  CallSource* last_source_ = nullptr;
};

}  // namespace muster::core
