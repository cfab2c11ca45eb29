#include "agent/core/connection.h"

namespace muster::core {
namespace {

/// An idle connection keeps no more buffer than this.
constexpr std::size_t kKeptBufferBytes = 2048;
constexpr std::size_t kLargeBufferBytes = 256 * base::kKiB;
/// Replies that are not yet encoded keep old versions of records alive.
constexpr std::size_t kClientDeferredBytes = 64 * base::kMiB;
constexpr std::size_t kAgentReplyBytes = 128 * base::kMiB;

}  // namespace

std::string& Outbox::tail() { return tail_; }

void Outbox::share(std::shared_ptr<const std::string> bytes) {
  sealed_bytes_ += tail_.size() + bytes->size();
  if (!tail_.empty()) sealed_.push_back(std::make_shared<const std::string>(std::exchange(tail_, {})));
  sealed_.push_back(std::move(bytes));
}

std::string_view Outbox::front() const {
  return std::string_view(sealed_.empty() ? tail_ : *sealed_.front()).substr(consumed_);
}

void Outbox::consume(std::size_t bytes) {
  consumed_ += bytes;
  if (!sealed_.empty()) {
    if (consumed_ < sealed_.front()->size()) return;
    sealed_bytes_ -= std::exchange(consumed_, 0);
    sealed_.pop_front();
  } else if (2 * consumed_ >= tail_.size()) {
    tail_.erase(0, std::exchange(consumed_, 0));
    if (tail_.capacity() > (tail_.empty() ? kKeptBufferBytes : 4 * tail_.size() + kLargeBufferBytes))
      tail_.shrink_to_fit();
  }
}

Outbox& Connection::out() {
  touch();
  if (outbox_.size() == 0) unread_since_ = context_.now;
  return outbox_;
}

void Connection::sent(std::size_t bytes) {
  outbox_.consume(bytes);
  unread_since_ = context_.now;
  count_output();
  while (!deferred_.empty() && outbox_.size() < context_.settings.output_window_bytes &&
         has_room_for(deferred_.front().bytes)) {
    deferred_.front().write(outbox_.tail());
    deferred_bytes_ -= deferred_.front().bytes;
    deferred_.pop_front();
    count_output();
  }
}

bool Connection::backlogged() const {
  return deferred_.size() >= context_.settings.max_requests || deferred_bytes_ >= kClientDeferredBytes;
}

bool Connection::has_room_for(std::size_t bytes) const {
  return bytes <= context_.settings.output_window_bytes || context_.reply_bytes < kAgentReplyBytes;
}

void Connection::count_output() {
  output_share_ = holds_large_reply() ? Share(context_.reply_bytes, outbox_.own_bytes()) : Share();
}

void Connection::close() {
  closed = true;
  outbox_ = {};
  output_share_ = {};
  deferred_.clear();
}

void Connection::touch() {
  if (!std::exchange(touched_now_, true)) touched_.push_back(id);
}

Request::Request(std::shared_ptr<Connection> connection, wire::RequestId id, Context& context, std::size_t bytes)
    : connection_(std::move(connection)),
      id_(id),
      agent_bytes_(context.request_bytes, bytes),
      client_bytes_(connection_->request_bytes, bytes),
      client_requests_(connection_->requests) {}

Request::~Request() {
  // A connection that is being dismissed waits for its last request to go.
  if (connection_) connection_->touch();
}

void Request::count_as(ScanLoad scan) {
  scan_ = Share(connection_->scans);
  connection_->scan_load += static_cast<std::size_t>(scan);
  connection_->touch();
}

void Request::fail(Error error) {
  connection_->send([id = id_, error = std::move(error)](std::string& out) { wire::write_error(out, id, error); });
}

}  // namespace muster::core
