#include <deque>

#include "libclient/src/session/session.h"
#include "tests/fuzz/script.h"
#include "tests/fuzz/target.h"

namespace muster::fuzz {
namespace {

using namespace std::chrono_literals;

class ClientRig {
 public:
  ClientRig() {
    session_.connected();
    make_requests();
  }

  void play(const Scene& scene) {
    session_.receive(scene.bytes, now_);
    if (scene.then == Cue::kSplit) return;
    if (scene.then == Cue::kSwitch) make_requests();
    if (scene.then == Cue::kTrouble) session_.locks().release(lock_, now_ + 1s, counted());
    if (scene.then == Cue::kShortWait) now_ += 300ms;
    if (scene.then == Cue::kLongWait) now_ += 70s;
    session_.advance(now_);
    write();
    if (scene.then != Cue::kReconnect && !session_.wants_hangup()) return;
    session_.connection_ended(now_);
    session_.advance(now_ += 1s);
    if (session_.wants_connection()) session_.connected();
  }

  void stop() {
    session_.stop();
    require(std::ranges::all_of(completions_, [](int count) { return count == 1; }), "each request completes once");
  }

 private:
  struct Counted {
    void operator()(const auto& /*outcome*/) const { ++*count; }
    int* count;
  };
  Counted counted() { return {&completions_.emplace_back()}; }

  /// After the hello, these take the ids from 2 to 11.
  void make_requests() {
    const client::Time deadline = now_ + 5s;
    session_.submit(wire::Get{"/a", true}, deadline, counted());
    session_.submit(wire::Put{"/e", "1", true}, deadline, counted());
    session_.submit(wire::Txn{{}, {{base::Verb::kDelete, "/e"}}}, deadline, counted());
    session_.submit(wire::List{}, deadline, counted());
    session_.watches().open({.path = "/", .snapshot = true}, deadline, client::kIgnore, counted());
    session_.watches().follow("/l", deadline, client::kIgnore, client::kIgnore, counted());
    session_.locks().acquire(lock_, client::kNever, deadline, counted());
    session_.registrations().register_key("/r", "1", deadline, counted());
    session_.tasks().claim(session_.tasks().open({.type = "type"}, [] {}), client::kNever, deadline, counted());
    session_.jobs().subscribe({.label = "label"}, deadline, {[](auto, const auto&) {}, client::kIgnore}, counted());
  }

  void write() {
    std::string_view output = session_.output();
    while (!output.empty()) {
      const base::Parser::Parsed parsed = parser_.parse(output);
      require(parsed.value != nullptr && wire::open_envelope(*parsed.value), "the library writes only frames");
      output.remove_prefix(parsed.size);
    }
    session_.wrote(session_.output().size());
  }

  client::Time now_{1h};
  std::deque<int> completions_;
  client::Session session_{{.name = "fuzz", .session_timeout = 3s}, now_};
  client::LockId lock_ = session_.locks().open({.key = "/l"}, [] {});
  base::Parser parser_{base::kMaxReplyBytes, base::kMaxReplyValues};
};

void run_client(std::string_view input) {
  ClientRig rig;
  for (const Scene& scene : read_script(input)) rig.play(scene);
  rig.stop();
}

template <class Reply>
Scene reply(wire::RequestId id, const Reply& message, Cue then = Cue::kSettle) {
  Scene scene{.then = then};
  if constexpr (std::same_as<Reply, base::Error>) {
    wire::write_error(scene.bytes, id, message);
  } else {
    wire::write_reply(scene.bytes, id, message);
  }
  return scene;
}

template <class Notification>
Scene news(const Notification& message, Cue then = Cue::kSettle) {
  Scene scene{.then = then};
  wire::write_notification(scene.bytes, message);
  return scene;
}

std::vector<std::string> client_seeds() {
  using namespace base;
  using namespace wire;
  const Position at{5, BatchId{1}};
  const Entry entry{"/a", "1", 5, SessionId{2}, 1, {"name", "host", 1, 1}};
  const HelloReply welcome{1, SessionId{1}, "secret", 3000, 3000, true, false, false, {}, RegistryId{1}, at};
  HelloReply welcome_back = welcome;
  welcome_back.resumed = true;
  welcome_back.locks = {LockHandle{2}, LockHandle{3}};
  const LeaderReply leader{Contender{entry, 1, true, 1}, at};
  const auto event = [&](EventType type, int route) {
    return news(Event{.type = type, .entry = entry, .at = at, .watch = WatchId{route}});
  };

  const Script success = {
      reply(1, welcome),
      reply(2, GetReply{entry, at}),
      reply(3, at, Cue::kSplit),
      reply(4, TxnReply{true, {{entry, 5, 1}}, at}),
      reply(5, Page{{entry}, {"a"}, CursorId{1}, at}),
      reply(6, at),
      event(EventType::kSnapshot, 2),
      event(EventType::kSynced, 2),
      event(EventType::kUpdate, 2),
      reply(7, leader),
      news(LeaderChanged{WatchId{4}, leader}),
      reply(8, LockReply{5, at}),
      reply(9, at),
      reply(10, ClaimReply{{JobId{1}, 1, 1}, "label", "/", "text", at}),
      reply(11, JobReply{{.job = JobId{1}, .state = JobState::kLoading}, false, at}, Cue::kShortWait),
      reply(13, PingReply{3000, true, 5, RegistryId{1}, at})};
  Script resumed = success;
  resumed.insert(resumed.end(), {news(Touch{false}), news(Goodbye{"bye"}, Cue::kReconnect), reply(14, welcome_back),
                                 reply(15, welcome_back), reply(16, at, Cue::kTrouble), reply(17, at, Cue::kLongWait)});
  Script ended = success;
  ended.insert(ended.end(), {news(Revoked{LockHandle{3}}), news(Ended{SessionId{1}, "why", true}, Cue::kTrouble),
                             event(EventType::kReset, 2), event(EventType::kEnd, 2), reply(15, welcome, Cue::kSwitch)});
  const Script refusals = {reply(1, welcome),
                           reply(2, Error{Code::kUnavailable, "no"}),
                           reply(3, Error{Code::kUnknownOutcome, "no"}),
                           reply(6, Error{Code::kHistoryGone, "no"}),
                           reply(8, Error{Code::kBusy, "no"}),
                           reply(9, Error{Code::kOwnership, "no"}),
                           reply(13, at),
                           event(EventType::kSnapshot, 6),
                           event(EventType::kDelete, 6),
                           reply(10, Error{Code::kSessionEnded, "no"}, Cue::kLongWait)};
  return {write_script(success), write_script(resumed), write_script(ended), write_script(refusals)};
}

}  // namespace

const Target& client_target() {
  static const Target target{run_client, client_seeds()};
  return target;
}

}  // namespace muster::fuzz
