// The states of a load job, and the things that its workers handle.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "libclient/base/ids.h"
#include "libclient/base/msgpack.h"

namespace muster::base {

/// A job only ever moves to a later one.
enum class JobState { kPending, kLoading, kCommitted, kFinished, kCancelled };
constexpr auto names(JobState /*tag*/) {
  return std::to_array<std::string_view>({"PENDING", "LOADING", "COMMITTED", "FINISHED", "CANCELLED"});
}

enum class Cause { kUser, kTimeout, kPlanning, kLoading, kQuality };
constexpr auto names(Cause /*tag*/) {
  return std::to_array<std::string_view>({"user", "timeout", "planning", "loading", "quality"});
}

/// One try at one task.
struct Attempt {
  JobId job{};
  std::int64_t task = 0;  ///< 0 is the pending task. Loading tasks count from 1, in plan order.
  std::int64_t attempt = 0;

  MUSTER_FIELDS(job, task, attempt);
};

struct Row {
  std::string key;
  std::string value;
  bool erase = false;

  MUSTER_FIELDS(key, binary(value), named("delete", erase));
};

}  // namespace muster::base
