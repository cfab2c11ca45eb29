// The end of what a command writes to its standard error.
#pragma once

#include <string>

#include "libclient/base/descriptor.h"

namespace muster::cli {

/// A pipe for a command's standard error. All that comes through it goes on to our own, and the end is kept.
class ErrorTail {
 public:
  ErrorTail();

  /// The command's end of the pipe.
  int fd() const { return write_end_.get(); }

  /// Passes on what it can without waiting, so a stalled reader holds up the command and not our session. Gives the
  /// descriptor that says when there is more, or -1 if our standard error has no room for it.
  int relay();

  /// Passes on the rest, once the command has ended. Gives the end as one printable line.
  std::string finish();

 private:
  bool pass_on_some();

  Descriptor read_end_;
  Descriptor write_end_;  ///< It stays open, so that the other end is readable only when there is something to read.
  std::string tail_;
};

}  // namespace muster::cli
