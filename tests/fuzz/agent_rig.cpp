#include "tests/fuzz/agent_rig.h"

namespace muster::fuzz {

using namespace std::chrono_literals;

AgentRig::AgentRig(protocol::FrontEnd& front_end, FrameReader read_frames)
    : front_end_(front_end),
      read_frames_(std::move(read_frames)),
      agent_({.agent = core::AgentId{1},
              .max_watches = 4,
              .max_requests = 8,
              .batch_bytes = 300,
              .recent_event_bytes = 500,
              .output_window_bytes = 200},
             {.random = [this] { return draw(); }, .warn = [](const std::string&) {}}, now_) {
  settle();
  for (Line& line : lines_) line.id = gateway_.accept(front_end_, {});
}

void AgentRig::run(std::string_view input, std::string_view newcomer) {
  for (const Scene& scene : read_script(input)) play(scene);
  outage_ = false;
  pass(2s);
  Line& line = lines_[0];
  reconnect(line, true);
  gateway_.receive(line.id, newcomer);
  pass(2s);
  require(line.successes == 2, "one client's input costs another nothing");
}

void AgentRig::play(const Scene& scene) {
  gateway_.receive(lines_[0].id, scene.bytes);
  if (scene.then == Cue::kSplit) return;
  if (scene.then == Cue::kReconnect) reconnect(lines_[0], /*by_client=*/scene.bytes.size() % 2 == 1);
  if (scene.then == Cue::kSwitch) std::swap(lines_[0], lines_[1]);
  if (scene.then == Cue::kTrouble) outage_ = !outage_;
  settle();
  if (scene.then == Cue::kShortWait) pass(300ms);
  if (scene.then == Cue::kLongWait) pass(70s);
}

/// Ids are small numbers, so that a fuzzer can hit on them. The first secret's halves are the same, since compilers
/// draw them in different orders.
std::uint64_t AgentRig::draw() { return 2 * (++draws_ == 3 ? 2 : draws_); }

void AgentRig::reconnect(Line& line, bool by_client) {
  gateway_.closed(line.id, by_client);
  line = {gateway_.accept(front_end_, {})};
}

void AgentRig::pass(base::Duration length) {
  constexpr int kSteps = 3;
  for (int step = 0; step < kSteps; ++step) {
    now_ += length / kSteps;
    store_.now_ms += base::to_ms(length / kSteps);
    settle();
  }
}

void AgentRig::settle() {
  constexpr int kMaxRounds = 20'000;
  for (int round = 0;; ++round) {
    require(round < kMaxRounds, "the agent comes to rest");
    agent_.advance(now_);
    const core::Call* call = agent_.next_call();
    if (call != nullptr) agent_.answered(outage_ ? core::Failure{"down"} : store_.execute(*call));
    const bool flushed = !gateway_.take_needing_flush().empty();
    const bool wrote = read(lines_[0]) || read(lines_[1]);
    if (call == nullptr && !flushed && !wrote && agent_.next_wake() > now_) return;
  }
}

bool AgentRig::read(Line& line) {
  if (line.id == protocol::ConnectionId{}) return false;
  const protocol::Traffic traffic = gateway_.traffic(line.id);
  if (traffic.close) reconnect(line, false);
  if (traffic.close || traffic.output.empty()) return traffic.close;
  line.output += traffic.output;
  gateway_.sent(line.id, traffic.output.size());
  line.successes += read_frames_(line.output);
  return true;
}

}  // namespace muster::fuzz
