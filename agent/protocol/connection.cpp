#include "agent/protocol/connection.h"

namespace muster::protocol {
namespace {

using namespace std::chrono_literals;
using base::kKiB, base::kMiB;

/// Replies that are not yet encoded keep old versions of records alive.
constexpr std::size_t kClientDeferredBytes = 64 * kMiB;
/// An unfinished message below this size does not count towards the agent's limit on those.
constexpr std::size_t kSmallInputBytes = 8 * kKiB;
constexpr core::Duration kDismissalTimeout = 10s;
/// While replies wait for room, a client that takes this long to read a large one is dropped.
constexpr core::Duration kUnreadTimeout = 2s;
constexpr auto kScanBudget = static_cast<std::size_t>(core::ScanCost::kBudget);

}  // namespace

Connection::Connection(std::shared_ptr<ConnectionPool> pool, core::Peer peer)
    : Client(pool->core.clients, std::move(peer)),
      pool_(std::move(pool)),
      dismissal_timer_(core().timers),
      scan_timer_(core().timers) {}

void Connection::receive(std::string_view bytes) {
  if (!connected()) return;
  core().sessions.heard_from(*this);
  take_input(bytes);
}

/// A client's requests stay in its socket while many of its replies are unread, or it has begun its share of scans.
bool Connection::takes_input() const {
  return !input_paused_ && deferred_.size() < core().settings.max_requests && deferred_bytes_ < kClientDeferredBytes &&
         scan_cost < kScanBudget;
}

void Connection::take_input(std::string_view bytes) {
  if (input_.empty()) {
    last_message_at_ = core().timers.now();
  } else {
    bytes = input_.append(bytes);
  }
  while (connected() && takes_input() && !bytes.empty()) {
    const std::size_t size = handle_message(bytes);
    if (size == 0) break;
    bytes.remove_prefix(size);
    last_message_at_ = core().timers.now();
  }
  keep_input(connected() ? bytes : std::string_view());
}

std::size_t Connection::pause_input() {
  input_paused_ = true;
  load_changed();
  return 0;
}

void Connection::keep_input(std::string_view rest) {
  // A new string is made, or else the first byte of the next message would keep the whole buffer of a large one.
  if (rest.size() != input_.size()) std::string(rest).swap(input_);
  input_count_ = core::ScopedCount(pool_->input_bytes, input_.size() > kSmallInputBytes ? input_.size() : 0);
}

std::optional<core::Instant> Connection::unfinished_since() const {
  return input_.size() > kSmallInputBytes ? std::optional(last_message_at_) : std::nullopt;
}

Outbox& Connection::outbox() {
  load_changed();
  if (outbox_.size() == 0) unread_since_ = core().timers.now();
  return outbox_;
}

void Connection::sent(std::size_t bytes) {
  const bool was_congested = congested();
  const bool took_input = takes_input();
  outbox_.consume(bytes);
  if (outbox_.size() < window()) unread_since_ = core().timers.now();
  count_output();
  while (!deferred_.empty() && outbox_.size() < window() && has_room_for(deferred_.front().bytes)) {
    deferred_.front().write(outbox_.tail());
    deferred_bytes_ -= deferred_.front().bytes;
    deferred_.pop_front();
    count_output();
  }
  if (!took_input && connected()) take_input({});
  if (input_paused_ && was_congested && !congested()) load_changed();
  if (was_congested && !congested() && connected()) clients.drained.emit(*this);
}

bool Connection::has_room_for(std::size_t bytes) const {
  return bytes <= window() || pool_->reply_bytes < core().settings.buffer_bytes();
}

void Connection::count_output() {
  output_count_ = core::ScopedCount(pool_->reply_bytes, holds_large_reply() ? outbox_.own_bytes() : 0);
}

bool Connection::short_of_room() const {
  return waits_for_room() || (holds_large_reply() && !has_room_for(outbox_.own_bytes()));
}

void Connection::make_room() {
  if (waits_for_room()) {
    sent(0);
    load_changed();
  } else if (holds_large_reply() && core().timers.now() >= unread_since_ + kUnreadTimeout) {
    drop();
  }
}

void Connection::load_changed() {
  if (!needs_flush_) pool_->needing_flush.push_back(id);
  needs_flush_ = true;
}

/// Tries a paused message again, and gives the client a new budget for scans once its last ones are answered.
void Connection::flushing() {
  if (input_paused_) {
    input_paused_ = false;
    take_input({});
  }
  needs_flush_ = false;
  // Scans that wait for a database which is away must not keep the pings behind them from being read.
  if (scans > 0 && core().database.in_touch()) return;
  if (scan_cost < kScanBudget) {
    scan_cost = 0;
    return;
  }
  // A client that used its whole budget goes on in the driver's next round, after the other clients.
  scan_timer_.set(core().timers.now() + core::Duration(1), [this] {
    scan_cost = 0;
    load_changed();
    take_input({});
  });
}

Traffic Connection::traffic() {
  if (state_ == State::kFinishing && requests == 0) {
    state_ = State::kFlushing;
    send([this](std::string& out) { write_goodbye(out, goodbye_reason_); });
  }
  const bool flushed = state_ == State::kFlushing && outbox_.size() == 0 && deferred_.empty();
  const std::string_view output = outbox_.size() > 0 && may_send() ? outbox_.front() : "";
  return {output, !connected() || takes_input(), flushed || state_ == State::kDropped};
}

void Connection::dismiss(std::string reason) {
  if (state_ != State::kOpen) return;
  state_ = State::kFinishing;
  goodbye_reason_ = std::move(reason);
  dismissal_timer_.set(core().timers.now() + kDismissalTimeout, [this] { drop(); });
  depart(Presence::kDismissed);
  load_changed();
}

void Connection::drop() {
  if (state_ == State::kClosed) return;
  state_ = State::kDropped;
  depart(Presence::kDismissed);
  load_changed();
}

void Connection::close(bool by_client) {
  state_ = State::kClosed;
  dismissal_timer_.cancel();
  scan_timer_.cancel();
  keep_input({});
  outbox_ = {};
  deferred_.clear();
  count_output();
  depart(by_client ? Presence::kLeft : Presence::kDismissed);
}

}  // namespace muster::protocol
