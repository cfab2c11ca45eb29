#include "libclient/src/session/calls.h"

#include <limits>
#include <vector>

namespace muster::client {
namespace {

using base::Code;

constexpr CallId kWireIdCount = CallId{1} << 32;

/// Keeps the message of an error whose code is from a later release.
struct AnyError {
  std::string_view code;
  std::string message;

  MUSTER_FIELDS(code, message);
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

bool is_transient(const base::Error& error) {
  return error.code == Code::kUnavailable || error.code == Code::kUnknownOutcome || error.code == Code::kSessionEnded ||
         error.code == Code::kInternal;
}

base::Error Calls::explain(base::Error error, std::string_view essential_field) {
  if (error.code == Code::kUnsupported && !essential_field.empty()) {
    error.message = "the agent is too old for a request with '" + std::string(essential_field) + "': " + error.message;
  }
  return error;
}

std::int64_t Calls::ms_until(Time deadline, Time now) {
  constexpr milliseconds kLongest(std::numeric_limits<std::int32_t>::max());
  if (deadline <= now) return 0;
  return deadline >= now + kLongest ? kLongest.count() : std::chrono::ceil<milliseconds>(deadline - now).count();
}

/// A request that has been sent gets kGrace beyond its deadline, and one that is held does not.
void Calls::set_expiry(CallId id, Call& call) {
  if (call.policy.deadline == kNever) return;
  const bool sent = call.end_offset != 0;
  call.expiry.set(call.policy.deadline + (sent ? kGrace : Duration{}), [this, id, sent, policy = call.policy] {
    const std::string cause = sent ? "the agent did not answer in time" : obstacle_;
    if (policy.repeat == Repeat::kUntilDone)
      return fail(id, {Code::kUnknownOutcome, cause + "; the library keeps trying"});
    fail(id, sent && changes_state(policy) ? unknown_outcome(cause) : base::Error{Code::kUnavailable, cause});
  });
}

void Calls::withhold(CallId id, Call& call) {
  call.end_offset = 0;
  if (first_held_ == 0 || id < first_held_) first_held_ = id;
  set_expiry(id, call);
}

CallId Calls::add(std::unique_ptr<Call> call, const Policy& policy) {
  ++last_id_;
  // Only the low 32 bits of an id are sent. A lock can wait while they wrap around, so those in use are skipped.
  while (last_id_ >= kWireIdCount && find(static_cast<wire::RequestId>(last_id_)) != calls_.end()) ++last_id_;
  call->policy = policy;
  Call& added = *calls_.emplace_hint(calls_.end(), last_id_, std::move(call))->second;
  const bool in_order = has_room() && (first_held_ == 0 || gate_ != Gate::kOpen);
  if (policy.needs <= gate_ && (in_order || policy.needs == Gate::kSession)) {
    transmit(last_id_, added);
  } else {
    withhold(last_id_, added);
  }
  return last_id_;
}

Calls::Table::iterator Calls::find(wire::RequestId id) {
  for (CallId candidate = id; candidate <= last_id_; candidate += kWireIdCount) {
    if (const auto found = calls_.find(candidate); found != calls_.end()) return found;
  }
  return calls_.end();
}

bool Calls::was_sent(CallId id) const {
  const auto found = calls_.find(id);
  return found != calls_.end() && found->second->ever_sent;
}

void Calls::transmit(CallId id, Call& call) {
  call.encode(output_, static_cast<wire::RequestId>(id), timers_.now());
  call.end_offset = written_ + output().size();
  call.generation = generation_;
  call.floor = seen_.revision;
  call.ever_sent = true;
  set_expiry(id, call);
}

/// Sends, in order, the held requests that the gate and the room in the output now allow.
void Calls::transmit_held() {
  if (first_held_ == 0) return;
  auto next = calls_.lower_bound(first_held_);
  first_held_ = 0;
  for (; next != calls_.end(); ++next) {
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
  output_.erase(0, size);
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
    case Call::Outcome::kDone:
      return;
    case Call::Outcome::kUnreadable:
      return call.fail(changes_state(call.policy) ? unknown_outcome("the agent's reply cannot be read")
                                                  : base::Error{Code::kInternal, "the agent's reply cannot be read"});
    case Call::Outcome::kStale:
      call.policy.needs = Gate::kOpen;
      withhold(node.key(), call);
      calls_.insert(std::move(node));
      return transmit_held();
  }
}

void Calls::fail(CallId id, const base::Error& error) {
  Table::node_type node = calls_.extract(id);
  if (node.empty()) return;
  Call& call = *node.mapped();
  answered_was_sent_ = call.ever_sent;
  if (call.policy.repeat == Repeat::kUntilDone) {
    call.completed = true;
    call.policy.deadline = kNever;
    calls_.insert(std::move(node));
  }
  call.fail(error);
}

/// Holds every request for the next connection, apart from those that must not be repeated. A write that was not wholly
/// written to the socket cannot have taken effect, so it is safe to repeat.
void Calls::connection_ended(bool orderly) {
  std::vector<std::pair<CallId, base::Error>> failures;
  for (auto& [id, call] : calls_) {
    const bool arrived = call->end_offset != 0 && call->end_offset <= written_;
    withhold(id, *call);
    if (call->policy.repeat == Repeat::kNo) {
      failures.emplace_back(id, base::Error{Code::kUnavailable, "the connection to the agent was lost"});
    } else if (call->policy.repeat == Repeat::kAtMostOnce && arrived && !orderly) {
      failures.emplace_back(id, unknown_outcome("the connection to the agent was lost before its reply"));
    }
  }
  gate_ = Gate::kShut;
  if (calls_.empty()) first_held_ = 0;
  output_.clear();
  written_ = 0;
  for (const auto& [id, error] : failures) fail(id, error);
}

void Calls::abort() {
  gate_ = Gate::kShut;
  const Table open = std::exchange(calls_, {});
  for (const auto& [id, call] : open) {
    if (call->completed) continue;
    answered_was_sent_ = call->ever_sent;
    call->fail(changes_state(call->policy) && call->end_offset != 0
                   ? unknown_outcome("the client was closed before the agent's reply")
                   : base::Error{Code::kCancelled, "the client was closed"});
  }
}

}  // namespace muster::client
