// Watches and locks, on the trial's server.
#pragma once

#include "tests/bench/trial.h"
#include "tests/support/process.h"

namespace muster::bench {

/// The median time from sending a put until each of the other clients has the value.
Seconds time_put_to_watcher(Trial& trial, std::size_t watchers = 1);

/// Events a second, over all watchers, from a writer that waits for each put.
double time_fan_out(Trial& trial, std::size_t watchers);

/// A round is a lock and an unlock.
Timing time_lock_and_unlock(Trial& trial);

/// How many times a second the lock goes to a client other than the one that last had it.
double time_hand_overs(Trial& trial, std::size_t contenders);

/// The median time from `kill -9` of a holder until a waiter is granted the lock.
Seconds time_killed_holder(Trial& trial);

/// Runs this program again, and returns when it has come to `await_death`.
std::unique_ptr<test::Process> start_victim(const std::vector<std::string>& args);
[[noreturn]] void await_death();

/// The median of at least one sample, and of as many as fit in the trial's time.
Seconds sample(const Trial& trial, const std::function<Seconds()>& once);

}  // namespace muster::bench
