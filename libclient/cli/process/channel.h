// What `muster` and a supervisor say to each other. Each learns of the other's death when the channel closes.
#pragma once

#include <optional>
#include <utility>

#include "libclient/base/descriptor.h"
#include "libclient/cli/clock.h"
#include "libclient/cli/process/signals.h"

namespace muster::cli {

/// How a command ended. By then, all that it started is dead, unless its role lets that live on.
struct Outcome {
  int exit_code = 0;
  int signal = 0;                  ///< The signal that killed it, or 0.
  int start_errno = 0;             ///< Why it could not be started, or 0.
  bool stopped = false;            ///< It was cut short, by an order or by its deadline.
  bool leftovers_stopped = false;  ///< It left processes running that did not end by themselves in time.
  bool output_cut_short = false;   ///< One of those was still writing to Launch::output.

  bool succeeded() const { return exit_code == 0 && signal == 0 && start_errno == 0 && !stopped && !output_cut_short; }
};

struct Message {
  enum class Kind {
    // From `muster`:
    kForward,
    kStop,
    kDeadline,
    kSocketOpened,
    kSocketClosed,
    // From the supervisor:
    kCommandEnded,    ///< The command itself has ended, but has left processes running.
    kStillLingering,  ///< They have been running for kNoticeDelay since.
    kOutcome,
    // From either:
    kPeerGone,
  };

  Kind kind = Kind::kPeerGone;
  Signal signal;
  Time deadline;
  Outcome outcome;
  int socket = -1;  ///< The receiver gets a duplicate, and must close it.
};

/// One end of the channel. No call blocks.
class Channel {
 public:
  static std::pair<Channel, Channel> make_pair();

  int fd() const { return fd_.get(); }
  void close() { fd_ = {}; }

  /// The message is dropped if the peer is dead, or is frozen and has a full queue.
  void send(Message message) const;
  std::optional<Message> receive() const;

 private:
  explicit Channel(int fd) : fd_(fd) {}

  Descriptor fd_;
};

}  // namespace muster::cli
