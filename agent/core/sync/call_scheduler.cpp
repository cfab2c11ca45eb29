#include "agent/core/sync/call_scheduler.h"

namespace muster::core {

CallSource* CallScheduler::choose() const {
  if (!connector_.joined()) return connector_.due() <= timers_.now() ? &connector_ : nullptr;
  CallSource* yielding = nullptr;
  for (CallSource* source : sources_) {
    if (source->due() > timers_.now()) continue;
    if (source != last_source_ || !source->yields()) return source;
    yielding = source;
  }
  return yielding;
}

const Call* CallScheduler::next_call() {
  CallSource* source = call_ ? nullptr : choose();
  if (source == nullptr) return nullptr;
  last_source_ = source;
  CallBody body = source->start();
  call_ = Call{connector_.caller(), std::move(body), poller_.interests()};
  return &*call_;
}

Instant CallScheduler::next_due() const {
  if (call_) return kNever;
  if (!connector_.joined()) return connector_.due();
  Instant earliest = kNever;
  for (const CallSource* source : sources_) earliest = std::min(earliest, source->due());
  return earliest;
}

void CallScheduler::answered(Answer answer) {
  const Call call = std::move(*call_);
  call_.reset();
  if (const auto* failure = std::get_if<Failure>(&answer)) return connector_.failed(*failure);
  last_source_->answered(call.what, std::move(answer));
}

}  // namespace muster::core
