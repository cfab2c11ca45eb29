// `lock --once-per`, on top of libmuster's rule.
#pragma once

#include <string>

#include "libclient/cli/client.h"

namespace muster::cli {

/// The period that this host's clock is in at construction, however long the wait for the lock then is.
class Period {
 public:
  Period(std::string lock_key, Millis length);

  /// It needs no lock.
  bool is_due(muster_lock* lock) const { return ask(lock, MUSTER_DRY_RUN); }
  /// Records the run, before it starts. False if it has been made already.
  bool begin_run(muster_lock* lock) const { return ask(lock, 0); }
  /// It only warns if it cannot record the end, since the command's own status matters more.
  static void end_run(muster_lock* lock, bool started, int exit_status);

 private:
  bool ask(muster_lock* lock, unsigned flags) const;

  std::string lock_key_;
  Millis length_;
  Millis asked_at_;
};

}  // namespace muster::cli
