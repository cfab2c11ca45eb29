// Short names for the library's types of time.
#pragma once

#include "libclient/base/timers.h"

namespace muster::client {

using base::Duration;
using base::kNever;
using base::Timer;
using base::Timers;
using std::chrono::milliseconds;
using Time = base::Instant;

}  // namespace muster::client
