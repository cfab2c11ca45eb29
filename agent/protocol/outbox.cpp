#include "agent/protocol/outbox.h"

#include "libclient/base/limits.h"

namespace muster::protocol {

void Outbox::append_shared(std::shared_ptr<const std::string> bytes) {
  sealed_bytes_ += tail_.size() + bytes->size();
  if (!tail_.empty()) sealed_.push_back(std::make_shared<const std::string>(std::move(tail_)));
  tail_.clear();
  sealed_.push_back(std::move(bytes));
}

std::string_view Outbox::front() const {
  return std::string_view(sealed_.empty() ? tail_ : *sealed_.front()).substr(consumed_);
}

void Outbox::consume(std::size_t bytes) {
  constexpr std::size_t kIdleCapacity = 2 * base::kKiB;
  constexpr std::size_t kSpareCapacity = 256 * base::kKiB;
  consumed_ += bytes;
  if (!sealed_.empty()) {
    if (consumed_ < sealed_.front()->size()) return;
    sealed_bytes_ -= consumed_;
    sealed_.pop_front();
  } else {
    // Moving the rest to the front only once half is gone keeps the cost linear.
    if (2 * consumed_ < tail_.size()) return;
    tail_.erase(0, consumed_);
    if (tail_.capacity() > (tail_.empty() ? kIdleCapacity : 4 * tail_.size() + kSpareCapacity)) tail_.shrink_to_fit();
  }
  consumed_ = 0;
}

}  // namespace muster::protocol
