// The once-a-period rule, and the record of how each run went.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "libclient/src/session/calls.h"
#include "libclient/wire/key_messages.h"

namespace muster::client {

enum class RunState { kUnknown, kRunning, kFinished, kNotStarted, kAbandoned };
constexpr auto names(RunState /*tag*/) {
  return std::to_array<std::string_view>({"unknown", "running", "finished", "not_started", "abandoned"});
}

/// Its times are on the clock of the host that made it.
struct Run {
  RunState state = RunState::kUnknown;
  std::int64_t period_start_ms = 0;
  std::int64_t period_ms = 0;
  base::Revision token = 0;
  std::int64_t started_ms = 0;
  std::int64_t duration_ms = 0;
  std::int64_t exit_status = 0;
  std::string host;
};

struct RunReply {
  bool due = false;
  std::optional<Run> last;
};

/// The runs under one lock. Two keys hold them, which is a stored format:
///
///   LOCK/.once-per   the start of the last period that had a run, in decimal. This alone decides whether a run is due.
///   LOCK/.last-run   a Run, with a line of NAME=VALUE for each field. Release 0.1.0 does not write it.
///
/// A run is recorded before it starts, so no crash can lead to a second one in its period.
class OncePer : public std::enable_shared_from_this<OncePer> {
 public:
  OncePer(const Timers& timers, Calls& calls, const std::string& lock)
      : timers_(timers), calls_(calls), lock_(lock), period_key_(lock + "/.once-per"), run_key_(lock + "/.last-run") {}

  /// Periods are counted from 1970.
  static std::int64_t period_start(std::int64_t at_ms, std::int64_t period_ms) { return at_ms / period_ms * period_ms; }

  /// Says whether a run is due in the period of `run`. Unless it is a dry run, it then records `run`, provided that the
  /// lock is held with its token.
  void begin(const Run& run, bool dry_run, Time deadline, const Done<RunReply>& done);
  /// Records the end of the run that `begin` recorded. One that was not started gives its period back.
  void end(bool started, std::int64_t exit_status, Time deadline, const Done<wire::Empty>& done);
  /// Fails with `not_found` if there has been no run. `token` is that of a run which is known to have no end recorded.
  void last(Time deadline, const Done<RunReply>& done, base::Revision token = 0);

 private:
  /// Both keys, and whether the lock is held, at one revision.
  struct Found {
    bool held = false;
    std::optional<std::string> period;
    base::Revision period_revision = 0;
    std::optional<Run> last;
  };
  struct Begun {
    Run run;
    Time at;
    std::optional<std::string> earlier_period;
    base::Revision period_revision = 0;
    base::Revision run_revision = 0;
  };

  void read(base::Revision token, Time deadline, Done<Found> done);
  void record(const Run& run, const Found& found, Time deadline, const Done<RunReply>& done);

  const Timers& timers_;
  Calls& calls_;
  std::string lock_;
  std::string period_key_;
  std::string run_key_;
  std::optional<Begun> begun_;
};

}  // namespace muster::client
