// The names from libclient/base that the whole core uses.
#pragma once

#include "libclient/base/ids.h"
#include "libclient/base/limits.h"
#include "libclient/base/result.h"
#include "libclient/base/timers.h"

namespace muster::core {

using namespace std::chrono_literals;
using base::AgentId, base::BatchId, base::JobId, base::LockHandle, base::RegistryId, base::SessionId, base::WatchId;
using base::Code, base::Error, base::Result;
using base::Duration, base::Instant, base::kNever, base::Timer, base::Timers, base::to_ms;
using base::kKiB, base::kMiB;
using base::Position, base::Revision;

}  // namespace muster::core
