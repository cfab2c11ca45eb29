#include <array>

#include "agent/protocol/gateway.h"
#include "agent/protocol/msgpack/front_end.h"
#include "libclient/wire/admin_messages.h"
#include "libclient/wire/job_messages.h"
#include "libclient/wire/key_messages.h"
#include "libclient/wire/lock_messages.h"
#include "libclient/wire/session_messages.h"
#include "tests/fuzz/script.h"
#include "tests/fuzz/target.h"
#include "tests/sim/memory_store.h"

namespace muster::fuzz {
namespace {

using namespace std::chrono_literals;

class AgentRig {
 public:
  AgentRig() {
    settle();
    for (Line& line : lines_) line.id = gateway_.accept(front_end_, {});
  }

  void play(const Scene& scene) {
    gateway_.receive(lines_[0].id, scene.bytes);
    if (scene.then == Cue::kSplit) return;
    if (scene.then == Cue::kReconnect) reconnect(lines_[0], /*by_client=*/scene.bytes.size() % 2 == 1);
    if (scene.then == Cue::kSwitch) std::swap(lines_[0], lines_[1]);
    if (scene.then == Cue::kTrouble) outage_ = !outage_;
    settle();
    if (scene.then == Cue::kShortWait) pass(300ms);
    if (scene.then == Cue::kLongWait) pass(70s);
  }

  void serve_a_newcomer() {
    outage_ = false;
    pass(2s);
    Line& line = lines_[0];
    reconnect(line, true);
    std::string bytes;
    wire::write_request(bytes, 1, wire::Hello{});
    wire::write_request(bytes, 2, wire::Put{"/newcomer's"});
    gateway_.receive(line.id, bytes);
    pass(2s);
    require(line.successes == 2, "one client's input costs another nothing");
  }

 private:
  struct Line {
    protocol::ConnectionId id{};
    std::string output;
    int successes = 0;
  };

  /// Ids are small numbers, so that a fuzzer can hit on them. The first secret's halves are the same, since compilers
  /// draw them in different orders.
  std::uint64_t draw() { return 2 * (++draws_ == 3 ? 2 : draws_); }

  void reconnect(Line& line, bool by_client) {
    gateway_.closed(line.id, by_client);
    line = {gateway_.accept(front_end_, {})};
  }

  void pass(base::Duration length) {
    constexpr int kSteps = 3;
    for (int step = 0; step < kSteps; ++step) {
      now_ += length / kSteps;
      store_.now_ms += base::to_ms(length / kSteps);
      settle();
    }
  }

  void settle() {
    constexpr int kMaxRounds = 20'000;
    for (int round = 0;; ++round) {
      require(round < kMaxRounds, "the agent comes to rest");
      agent_.advance(now_);
      const core::Call* call = agent_.next_call();
      if (call != nullptr) agent_.answered(outage_ ? core::Failure{"down"} : store_.execute(*call));
      gateway_.take_needing_flush();
      const bool wrote = read(lines_[0]) || read(lines_[1]);
      if (call == nullptr && !wrote && agent_.next_wake() > now_) return;
    }
  }

  bool read(Line& line) {
    if (line.id == protocol::ConnectionId{}) return false;
    const protocol::Traffic traffic = gateway_.traffic(line.id);
    if (traffic.close) reconnect(line, false);
    if (traffic.close || traffic.output.empty()) return traffic.close;
    line.output += traffic.output;
    gateway_.sent(line.id, traffic.output.size());
    for (;;) {
      const base::Parser::Parsed parsed = parser_.parse(line.output);
      if (parsed.state == base::Parser::State::kIncomplete) return true;
      const auto frame = parsed.value != nullptr ? wire::open_envelope(*parsed.value) : std::nullopt;
      require(frame.has_value(), "the agent writes only frames");
      if (frame->kind == wire::Envelope::Kind::kReply && frame->error == nullptr) ++line.successes;
      line.output.erase(0, parsed.size);
    }
  }

  base::Instant now_{1h};
  std::uint64_t draws_ = 0;
  sim::MemoryStore store_;
  bool outage_ = false;
  core::Agent agent_{{.agent = core::AgentId{1},
                      .max_watches = 4,
                      .max_requests = 8,
                      .batch_bytes = 300,
                      .recent_event_bytes = 500,
                      .output_window_bytes = 200},
                     {.random = [this] { return draw(); }, .warn = [](const std::string&) {}},
                     now_};
  protocol::MsgpackFrontEnd front_end_;
  protocol::Gateway gateway_{agent_};
  std::array<Line, 2> lines_;
  base::Parser parser_{base::kMaxReplyBytes, base::kMaxReplyValues};
};

void run_agent(std::string_view input) {
  AgentRig rig;
  for (const Scene& scene : read_script(input)) rig.play(scene);
  rig.serve_a_newcomer();
}

template <class Request>
Scene request(const Request& message, Cue then = Cue::kSettle) {
  Scene scene{.then = then};
  wire::write_request(scene.bytes, 1, message);
  return scene;
}

std::vector<std::string> agent_seeds() {
  using namespace base;
  using namespace wire;
  const Scene hello = request(Hello{.name = "fuzz"});
  // The registry takes the first draw, the first secret the next two, its session the fourth, and a job the next.
  constexpr SessionId kSession{4};
  constexpr JobId kJob{5};
  const Resume resume{kSession,       "00000000000000040000000000000004", true, {LockHandle{1}}, RegistryId{1},
                      {1, BatchId{5}}};
  const std::vector<Step> steps = {
      {Verb::kGet, "/a"}, {Verb::kPut, "/a/c", "2", true}, {.op = Verb::kDelete, .key = "/a", .recursive = true}};
  const Script keys = {hello,
                       request(Put{"/a/b", "1", false, {{Test::kAbsent, "/a/b"}}, 100}, Cue::kSplit),
                       request(Get{"/a/b", true}, Cue::kSplit),
                       request(Txn{{{Test::kValue, "/a/b", "1"}, {Test::kLock, "/l", "", 0, 2}}, steps, steps}),
                       request(List{"/a", true}),
                       request(More{CursorId{1}}),
                       request(Delete{"/", true, true}),
                       request(End{100})};
  const Step count{.op = Verb::kAdd, .key = "/n", .ttl_ms = 100, .amount = INT64_MAX, .renew = true};
  const Script counters = {hello,
                           request(Put{.key = "/n", .value = "-1", .ttl_ms = 60'000}),
                           request(Add{"/n", 1, 200}),
                           request(Txn{{}, {count, {Verb::kGet, "/n"}}}),
                           request(List{"/"}, Cue::kShortWait),
                           request(Add{"/n", -1, 100'000, true}, Cue::kLongWait)};
  const Script watches = {hello,
                          request(Put{"/a", "1"}),
                          request(Watch{.watch = WatchId{1}, .path = "/", .snapshot = true}, Cue::kSplit),
                          request(Watch{.watch = WatchId{2}, .path = "/a", .from = 1, .resume = true}),
                          request(Txn{{}, steps}, Cue::kShortWait),
                          request(Watch{.watch = WatchId{3}, .path = "/", .from = 1, .history = true}),
                          request(Unwatch{WatchId{1}})};
  const Script locks = {hello,
                        request(Lock{LockHandle{1}, "/l", "me"}),
                        request(Leader{"/l", WatchId{1}}, Cue::kSwitch),
                        hello,
                        request(Lock{LockHandle{1}, "/l", "you", 1, 200, 100}, Cue::kShortWait),
                        request(Lock{LockHandle{2}, "/l"}),
                        request(Lock{.handle = LockHandle{3}, .key = "/l", .shared = true}),
                        request(Locks{}, Cue::kSwitch),
                        request(Unlock{LockHandle{1}})};
  const Script sessions = {hello,
                           request(Lock{LockHandle{1}, "/l"}, Cue::kSwitch),
                           request(Hello{.resume = resume}),
                           request(Ping{}, Cue::kTrouble),
                           request(Put{"/e", "", true}, Cue::kTrouble),
                           request(Status{}, Cue::kShortWait),
                           request(Sessions{}),
                           request(Agents{}),
                           request(Evict{kSession}, Cue::kLongWait)};
  const Attempt planning{kJob, 0, 1};
  const Attempt loading{kJob, 1, 1};
  const Script jobs = {hello,
                       request(SubmitJob{"label", "type", "spec", "/a", true, false, 0.5}),
                       request(ShowJob{.label = "label", .after = JobState::kLoading, .wait_ms = 1000}),
                       request(Claim{.handle = LockHandle{1}, .type = "type", .commit = true, .abort = true}),
                       request(Stage{planning, 0, {}, {{"one"}}}),
                       request(FinishTask{planning, 1}),
                       request(Claim{LockHandle{2}, "type", kJob, 100}),
                       request(Stage{loading, 0, {{"/a/b", "1"}, {"/a/c", "", true}}}),
                       request(FinishTask{loading, 1, 2, 1, {{"file", 3, "bad"}}}, Cue::kShortWait),
                       request(FailTask{loading, "failed"}),
                       request(Unclaim{LockHandle{2}}),
                       request(Claim{.handle = LockHandle{3}, .type = "type", .commit = true, .abort = true}),
                       request(FinishTask{{kJob, kCommitTask, 1}}),
                       request(ListJobs{}),
                       request(CancelJob{"label"})};
  return {write_script(keys),  write_script(counters), write_script(watches),
          write_script(locks), write_script(sessions), write_script(jobs)};
}

}  // namespace

const Target& agent_target() {
  static const Target target{run_agent, agent_seeds()};
  return target;
}

}  // namespace muster::fuzz
