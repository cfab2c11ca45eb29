// A Unix stream socket: bounded, reliable, and free to split bytes anywhere.
#pragma once

#include <string>
#include <string_view>

#include "tests/sim/scheduler.h"

namespace muster::sim {

enum class Protocol { kMuster, kZooKeeper };

/// One direction of a socket.
class Pipe {
 public:
  Pipe(Scheduler& scheduler, Process& writer, Process& reader, std::size_t capacity_bytes, Protocol protocol)
      : scheduler_(scheduler), writer_(writer), reader_(reader), capacity_bytes_(capacity_bytes), protocol_(protocol) {}

  /// Returns how much it took.
  std::size_t write(std::string_view bytes);
  /// Some of what has been written.
  std::string read();

  void close();
  /// Whether the writer has closed it, and all has been read.
  bool ended() const { return closed_ && buffer_.empty(); }

 private:
  void trace(std::string_view bytes);

  Scheduler& scheduler_;
  Process& writer_;
  Process& reader_;
  std::size_t capacity_bytes_;
  Protocol protocol_;
  std::string buffer_;
  bool writer_waits_ = false;
  bool closed_ = false;
  std::string untraced_;
};

struct Socket {
  Socket(Scheduler& scheduler, Process& client, Process& agent, std::size_t capacity_bytes,
         Protocol its_protocol = Protocol::kMuster)
      : protocol(its_protocol),
        requests(scheduler, client, agent, capacity_bytes, protocol),
        replies(scheduler, agent, client, capacity_bytes, protocol) {}

  Protocol protocol;
  Pipe requests;
  Pipe replies;
};

}  // namespace muster::sim
