#include "libclient/src/logic/calls.h"

#include <limits>
#include <vector>

#include "libclient/base/limits.h"

namespace muster::client {
namespace {

using base::Code;

/// Past this much unwritten output, requests are held, where a deadline can still take them back.
constexpr std::size_t kMaxUnwrittenBytes = 128 * base::kKiB;
/// Deadlines are found by a scan, so that a request costs no timer. This bounds how often one runs.
constexpr Duration kScanInterval = milliseconds(5);
constexpr CallId kIdSpace = CallId{1} << 32;

/// Keeps the message of an error whose code is from a later release.
struct AnyError {
  std::string_view code;
  std::string message;

  static void fields(auto& self, auto&& field) {
    field("code", self.code);
    field("message", self.message);
  }
};

base::Error read_error(const base::Value& value) {
  const auto error = wire::read<AnyError>(value);
  if (!error) return {Code::kInternal, "the agent sent an error that cannot be read"};
  return {base::from_name<Code>(error->code).value_or(Code::kInternal), error->message};
}

bool changes_state(const Policy& policy) {
  return policy.repeat == Repeat::kAtMostOnce || policy.repeat == Repeat::kUntilDone;
}

base::Error unknown_outcome(const std::string& cause) {
  return {Code::kUnknownOutcome, cause + "; the write may or may not take effect"};
}

}  // namespace

bool is_passing(const base::Error& error) {
  return error.code == Code::kUnavailable || error.code == Code::kUnknownOutcome || error.code == Code::kSessionEnded ||
         error.code == Code::kInternal;
}

std::int64_t Calls::ms_until(Time deadline, Time now) {
  constexpr milliseconds kLongest(std::numeric_limits<std::int32_t>::max());
  if (deadline <= now) return 0;
  return deadline >= now + kLongest ? kLongest.count() : std::chrono::ceil<milliseconds>(deadline - now).count();
}

Time Calls::expiry(const Call& call) {
  if (call.completed || call.policy.deadline == kNever) return kNever;
  return call.policy.deadline + (call.end_offset != 0 ? kGrace : Duration{});
}

CallId Calls::add(std::unique_ptr<Call> call, const Policy& policy) {
  ++last_id_;
  // The wire has 32 bits of the id, and a lock can wait while they go round.
  while (last_id_ >= kIdSpace && find(static_cast<wire::RequestId>(last_id_)) != calls_.end()) ++last_id_;
  call->policy = policy;
  Call& added = *calls_.emplace_hint(calls_.end(), last_id_, std::move(call))->second;
  const bool its_turn = has_room() && (first_held_ == 0 || gate_ != Gate::kOpen);
  if (policy.needs <= gate_ && (its_turn || policy.needs == Gate::kSession)) {
    transmit(last_id_, added);
  } else if (first_held_ == 0) {
    first_held_ = last_id_;
  }
  next_expiry_ = std::min(next_expiry_, expiry(added));
  return last_id_;
}

Calls::Table::iterator Calls::find(wire::RequestId id) {
  for (CallId candidate = id; candidate <= last_id_; candidate += kIdSpace) {
    if (const auto found = calls_.find(candidate); found != calls_.end()) return found;
  }
  return calls_.end();
}

bool Calls::was_sent(CallId id) const {
  const auto found = calls_.find(id);
  return found != calls_.end() && found->second->ever_sent;
}

bool Calls::has_room() const { return output_.size() - output_start_ < kMaxUnwrittenBytes; }

void Calls::transmit(CallId id, Call& call) {
  call.encode(output_, static_cast<wire::RequestId>(id), timers_.now());
  call.end_offset = written_ + output().size();
  call.generation = generation_;
  call.floor = seen_.revision;
  call.ever_sent = true;
}

void Calls::transmit_held() {
  if (first_held_ == 0) return;
  for (auto next = calls_.lower_bound(std::exchange(first_held_, 0)); next != calls_.end(); ++next) {
    Call& call = *next->second;
    if (call.end_offset != 0) continue;
    if (call.policy.needs <= gate_ && has_room()) {
      transmit(next->first, call);
      continue;
    }
    if (first_held_ == 0) first_held_ = next->first;
    if (!has_room()) return;
  }
}

void Calls::set_gate(Gate gate) {
  gate_ = gate;
  transmit_held();
}

void Calls::wrote(std::size_t size) {
  const bool had_room = has_room();
  written_ += size;
  output_start_ += size;
  if (output_start_ >= output_.size() / 2) output_.erase(0, std::exchange(output_start_, 0));
  if (output_.empty() && output_.capacity() > 4 * kMaxUnwrittenBytes) output_.shrink_to_fit();
  if (!had_room) transmit_held();
}

void Calls::answer(const wire::Envelope& reply) {
  const auto found = find(reply.id);
  if (found == calls_.end() || found->second->end_offset == 0) return;
  Table::node_type node = calls_.extract(found);
  Call& call = *node.mapped();
  if (call.completed) return;
  answer_generation_ = call.generation;
  answered_was_sent_ = true;
  if (reply.error != nullptr) return call.fail(read_error(*reply.error));

  switch (call.succeed(*reply.body, *this)) {
    case Call::Verdict::kDone:
      return;
    case Call::Verdict::kUnreadable:
      return call.fail(changes_state(call.policy) ? unknown_outcome("the agent's reply cannot be read")
                                                  : base::Error{Code::kInternal, "the agent's reply cannot be read"});
    case Call::Verdict::kStale:
      call.end_offset = 0;
      call.policy.needs = Gate::kOpen;
      first_held_ = first_held_ == 0 ? node.key() : std::min(first_held_, node.key());
      calls_.insert(std::move(node));
      return transmit_held();
  }
}

void Calls::fail(CallId id, const base::Error& error) {
  Table::node_type node = calls_.extract(id);
  if (node.empty() || node.mapped()->completed) return;
  Call& call = *node.mapped();
  answered_was_sent_ = call.ever_sent;
  if (call.policy.repeat == Repeat::kUntilDone) {
    call.completed = true;
    calls_.insert(std::move(node));
  }
  call.fail(error);
}

void Calls::connection_ended(bool orderly) {
  std::vector<std::pair<CallId, base::Error>> failures;
  for (auto& [id, call] : calls_) {
    const bool arrived = call->end_offset != 0 && call->end_offset <= written_;
    call->end_offset = 0;
    next_expiry_ = std::min(next_expiry_, expiry(*call));
    if (call->policy.repeat == Repeat::kNo) {
      failures.emplace_back(id, base::Error{Code::kUnavailable, "the connection to the agent was lost"});
    } else if (call->policy.repeat == Repeat::kAtMostOnce && arrived && !orderly) {
      failures.emplace_back(id, unknown_outcome("the connection to the agent was lost before its reply"));
    }
  }
  gate_ = Gate::kShut;
  first_held_ = calls_.empty() ? 0 : calls_.begin()->first;
  output_.clear();
  output_start_ = 0;
  written_ = 0;
  for (const auto& [id, error] : failures) fail(id, error);
}

void Calls::abort() {
  gate_ = Gate::kShut;
  for (const auto& [id, call] : std::exchange(calls_, {})) {
    if (call->completed) continue;
    answered_was_sent_ = call->ever_sent;
    call->fail(changes_state(call->policy) && call->end_offset != 0
                   ? unknown_outcome("the client was closed before the agent's reply")
                   : base::Error{Code::kCancelled, "the client was closed"});
  }
}

void Calls::expire() {
  const Time now = timers_.now();
  if (now < next_expiry_) return;
  std::vector<std::pair<CallId, base::Error>> failures;
  next_expiry_ = kNever;
  for (const auto& [id, call] : calls_) {
    if (expiry(*call) > now) {
      next_expiry_ = std::min(next_expiry_, std::max(expiry(*call), now + kScanInterval));
      continue;
    }
    const bool sent = call->end_offset != 0;
    const std::string cause = sent ? "the agent did not answer in time" : obstacle_;
    if (call->policy.repeat == Repeat::kUntilDone) {
      failures.emplace_back(id, base::Error{Code::kUnknownOutcome, cause + "; the library keeps trying"});
    } else {
      failures.emplace_back(
          id, sent && changes_state(call->policy) ? unknown_outcome(cause) : base::Error{Code::kUnavailable, cause});
    }
  }
  for (const auto& [id, error] : failures) fail(id, error);
}

}  // namespace muster::client
