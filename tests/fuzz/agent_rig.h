// An agent on a store in memory, with two connections to one of its front ends.
#pragma once

#include <array>

#include "agent/protocol/gateway.h"
#include "tests/fuzz/script.h"
#include "tests/sim/memory_store.h"

namespace muster::fuzz {

class AgentRig {
 public:
  /// Takes the whole frames from the front of a connection's output, and gives how many of them report a success.
  using FrameReader = std::function<int(std::string& output)>;

  AgentRig(protocol::FrontEnd& front_end, FrameReader read_frames);

  /// Plays the input. Then a new connection sends `newcomer`, whose two requests must succeed.
  void run(std::string_view input, std::string_view newcomer);

 private:
  struct Line {
    protocol::ConnectionId id{};
    std::string output;
    int successes = 0;
  };

  void play(const Scene& scene);
  std::uint64_t draw();
  void reconnect(Line& line, bool by_client);
  void pass(base::Duration length);
  void settle();
  bool read(Line& line);

  protocol::FrontEnd& front_end_;
  FrameReader read_frames_;
  base::Instant now_{std::chrono::hours(1)};
  std::uint64_t draws_ = 0;
  sim::MemoryStore store_;
  bool outage_ = false;
  core::Agent agent_;
  protocol::Gateway gateway_{agent_};
  std::array<Line, 2> lines_;
};

}  // namespace muster::fuzz
