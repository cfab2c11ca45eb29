// The limits on requests in flight.
#pragma once

#include <optional>

#include "agent/core/sessions/client.h"
#include "agent/core/support/settings.h"

namespace muster::protocol {

/// A client at its limit must still be able to keep its session, and to give things up.
enum class Priority {
  kNormal,
  kOpensSession,  ///< It is like kReleases, until the agent is exhausted.
  kReleases,      ///< It may go on to twice the usual number of requests.
  kImmediate,     ///< It is answered at once and holds nothing, so it is never refused.
};

/// Gives the reason to refuse a request that would take `bytes` of memory, if there is one.
std::optional<base::Error> check_admission(const core::Settings& settings, const core::Client& client,
                                           std::size_t bytes, Priority priority);

}  // namespace muster::protocol
