// `lock --once-per`: which period this is, and whether its run has been made.
#pragma once

#include <string>

#include "libclient/cli/client.h"

namespace muster::cli {

/// The period that this host's clock is in at construction. Periods are counted from 1970 in UTC.
/// The key KEY/.once-per holds the start of the last period that had a run, in milliseconds.
class Period {
 public:
  Period(std::string lock_key, Millis length);

  bool has_run(Client& client) const;

  /// Records the run, before it starts. False if it has been made already.
  bool record_run(Client& client, std::int64_t token) const;

 private:
  std::string lock_key_;
  std::string record_key_;
  Millis length_;
  Millis start_;
};

}  // namespace muster::cli
