// The steps that workloads with jobs share.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "muster.hpp"

namespace muster::bench {

inline constexpr std::string_view kJobType = "bench";
inline constexpr std::chrono::seconds kJobPatience{60};

/// Submits a job, and runs its pending task.
void submit_and_plan(const muster::Client& client, const std::string& label, std::size_t tasks);

/// Throws if the job ends in any other way.
Result await_finished(const muster::Client& client, const std::string& label);

}  // namespace muster::bench
