// The requests that await an answer, and the bytes that carry them.
#pragma once

#include <algorithm>
#include <concepts>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "libclient/base/limits.h"
#include "libclient/src/session/time.h"
#include "libclient/wire/admin_messages.h"
#include "libclient/wire/envelope.h"
#include "libclient/wire/types.h"

namespace muster::client {

/// Takes a request's outcome. Text in a reply lives until it returns.
template <class Reply>
using Done = std::function<void(const base::Result<Reply>&)>;

/// Calls a stored completion, and clears it first, since it may store the next one.
template <class Reply, class Outcome>
void complete(Done<Reply>& stored, const Outcome& outcome) {
  const Done<Reply> done = std::exchange(stored, nullptr);
  done(outcome);
}

/// Rises with each request. 0 names none.
using CallId = std::uint64_t;

/// What happens to a request when the connection ends before its answer.
enum class Repeat {
  kSafe,        ///< It is sent again.
  kAtMostOnce,  ///< It is sent again only if it is known to have had no effect.
  kUntilDone,   ///< It is sent again, even after its caller has been told that the deadline passed.
  kNo,          ///< It meant something only on that connection, and fails.
};

/// Which requests may go out. Each level lets through those of the levels before it.
enum class Gate {
  kShut,
  kSession,  ///< `hello` and `ping`, which also overtake a backlog.
  kLocal,    ///< What the agent answers from memory while a resume is open.
  kOpen,
};

/// The gate that a caller's request needs. Only cached reads and `status` can do without the database.
template <class Request>
Gate gate_for(const Request& request) {
  if constexpr (requires { request.cached; }) return request.cached ? Gate::kLocal : Gate::kOpen;
  return std::same_as<Request, wire::Status> ? Gate::kLocal : Gate::kOpen;
}

struct Policy {
  Time deadline = kNever;
  Repeat repeat = Repeat::kSafe;
  Gate needs = Gate::kOpen;
  Time wait_until = kNever;  ///< For a request with `wait_ms`.
};

/// Sends requests in the order made, and completes each exactly once: with its answer, with `unavailable` if it
/// had no effect, or with `unknown_outcome`. A completion may make or drop requests.
class Calls {
 public:
  /// The agent gets this long after a deadline to answer, since it knows better whether a write took effect.
  static constexpr Duration kGrace = milliseconds(500);

  explicit Calls(Timers& timers) : timers_(timers) {}

  template <class Request, class Completion>
  CallId send(Request request, const Policy& policy, Completion done) {
    return add(std::make_unique<Typed<Request, Completion>>(timers_, std::move(request), std::move(done)), policy);
  }

  /// Forgets a request without completing it, and sets `id` to 0.
  void drop(CallId& id) {
    calls_.erase(id);
    id = 0;
  }
  bool was_sent(CallId id) const;
  std::size_t size() const { return calls_.size(); }

  void set_gate(Gate gate);
  std::string_view output() const { return output_; }
  void wrote(std::size_t size);
  void answer(const wire::Envelope& reply);

  /// With `orderly`, the agent has said that what it did not answer had no effect.
  void connection_ended(bool orderly);
  /// Completes every request, as the client closes.
  void abort();

  /// What to tell a caller whose request could not be sent.
  void set_obstacle(std::string text) { obstacle_ = std::move(text); }
  const std::string& obstacle() const { return obstacle_; }

  /// The latest position in the log that any message has shown.
  const base::Position& seen() const { return seen_; }
  void see(const base::Position& position) {
    if (position.revision > seen_.revision) seen_ = position;
  }
  void forget_seen() { seen_ = {}; }

  /// Requests sent from now on belong to another session than those before.
  void begin_session() { ++generation_; }
  /// In a completion: whether the request was sent in the present session.
  bool answer_is_current() const { return answer_generation_ == generation_; }
  /// In a completion: whether any of the request may have reached the agent.
  bool answered_call_was_sent() const { return answered_was_sent_; }

 private:
  struct Call {
    enum class Outcome { kDone, kStale, kUnreadable };

    explicit Call(Timers& timers) : expiry(timers) {}
    virtual ~Call() = default;
    virtual void encode(std::string& out, wire::RequestId id, Time now) = 0;
    virtual Outcome succeed(const base::Value& body, Calls& calls) = 0;
    virtual void fail(const base::Error& error) = 0;

    Policy policy;
    Timer expiry;
    std::uint64_t end_offset = 0;  ///< Of its last byte in this connection's stream; 0 while it is held.
    std::uint64_t generation = 0;
    base::Revision floor = 0;  ///< What the client had seen when it was sent.
    bool ever_sent = false;
    bool completed = false;
  };

  template <class Request, class Completion>
  struct Typed final : Call {
    using Reply = typename Request::Reply;

    Typed(Timers& timers, Request what, Completion then)
        : Call(timers), request(std::move(what)), done(std::move(then)) {}

    void encode(std::string& out, wire::RequestId id, Time now) override {
      if constexpr (requires { request.timeout_ms; }) request.timeout_ms = std::max(ms_until(policy.deadline, now), 1L);
      if constexpr (requires { request.wait_ms; }) {
        if (policy.wait_until != kNever) request.wait_ms = ms_until(policy.wait_until, now);
      }
      wire::write_request(out, id, request);
    }

    Outcome succeed(const base::Value& body, Calls& calls) override {
      const base::Result<Reply> reply = wire::read<Reply>(body);
      if (!reply) return Outcome::kUnreadable;
      if constexpr (requires { request.cached; }) {
        // A new agent's replica may be behind what this client has seen. The read is then repeated on the database.
        if (request.cached && reply->at.revision < std::min(floor, calls.seen().revision)) {
          request.cached = false;
          return Outcome::kStale;
        }
      }
      if constexpr (std::same_as<Reply, base::Position>) calls.see(*reply);
      if constexpr (requires { reply->at; } && !requires { reply->lease_ms; }) calls.see(reply->at);
      done(reply);
      return Outcome::kDone;
    }

    void fail(const base::Error& error) override {
      done(base::Result<Reply>(explain(error, base::essential_field(request))));
    }

    Request request;
    Completion done;
  };

  /// Past this much unwritten output, requests are held, where a deadline can still take them back.
  static constexpr std::size_t kMaxUnwrittenBytes = 128 * base::kKiB;

  using Table = std::map<CallId, std::unique_ptr<Call>>;

  /// Names the field that an agent is too old for, since the oldest agents can only say that they lack the method.
  static base::Error explain(base::Error error, std::string_view essential_field);
  static std::int64_t ms_until(Time deadline, Time now);

  CallId add(std::unique_ptr<Call> call, const Policy& policy);
  Table::iterator find(wire::RequestId id);
  bool has_room() const { return output_.size() < kMaxUnwrittenBytes; }
  void transmit(CallId id, Call& call);
  void withhold(CallId id, Call& call);
  void transmit_held();
  void set_expiry(CallId id, Call& call);
  void fail(CallId id, const base::Error& error);

  Timers& timers_;
  Table calls_;
  CallId last_id_ = 0;
  CallId first_held_ = 0;  ///< No request before this one is held; 0 if none is.
  Gate gate_ = Gate::kShut;
  std::string output_;
  std::uint64_t written_ = 0;
  std::string obstacle_;
  base::Position seen_;
  std::uint64_t generation_ = 0;
  std::uint64_t answer_generation_ = 0;
  bool answered_was_sent_ = false;
};

/// For a request whose outcome does not matter.
inline constexpr auto kIgnore = [](const auto& /*outcome*/) {};

/// How long the library waits before it repeats a request of its own that failed.
inline constexpr Duration kRetryDelay = milliseconds(200);

/// Whether the same request may succeed later.
bool is_transient(const base::Error& error);

}  // namespace muster::client
