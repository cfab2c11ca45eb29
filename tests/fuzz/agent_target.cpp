#include "agent/protocol/msgpack/front_end.h"
#include "libclient/wire/admin_messages.h"
#include "libclient/wire/job_messages.h"
#include "libclient/wire/key_messages.h"
#include "libclient/wire/lock_messages.h"
#include "libclient/wire/session_messages.h"
#include "tests/fuzz/agent_rig.h"
#include "tests/fuzz/target.h"

namespace muster::fuzz {
namespace {

int read_msgpack_frames(std::string& output) {
  base::Parser parser{base::kMaxReplyBytes, base::kMaxReplyValues};
  for (int successes = 0;;) {
    const base::Parser::Parsed parsed = parser.parse(output);
    if (parsed.state == base::Parser::State::kIncomplete) return successes;
    const auto frame = parsed.value != nullptr ? wire::open_envelope(*parsed.value) : std::nullopt;
    require(frame.has_value(), "the agent writes only frames");
    if (frame->kind == wire::Envelope::Kind::kReply && frame->error == nullptr) ++successes;
    output.erase(0, parsed.size);
  }
}

void run_agent(std::string_view input) {
  std::string newcomer;
  wire::write_request(newcomer, 1, wire::Hello{});
  wire::write_request(newcomer, 2, wire::Put{"/newcomer's"});
  protocol::MsgpackFrontEnd front_end;
  AgentRig(front_end, read_msgpack_frames).run(input, newcomer);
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
