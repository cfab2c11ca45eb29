// The interface of each part that needs the agent's one database connection.
#pragma once

#include "agent/core/model/store_calls.h"

namespace muster::core {

class CallSource {
 public:
  virtual ~CallSource() = default;

  /// When it next has a call to make, if nothing else happens first.
  virtual Instant due() const = 0;
  /// Whether it lets any other source that is due go first, when the last call was its own.
  virtual bool yields() const { return false; }
  /// Gives the call that is due. The scheduler sends it at once.
  virtual CallBody start() = 0;
  /// Takes the answer to that call. It never gets a Failure, which goes to the Connector.
  virtual void answered(const CallBody& call, Answer answer) = 0;
};

inline constexpr Instant kAtOnce{};

}  // namespace muster::core
