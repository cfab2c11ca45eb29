#include "libclient/cli/commands/queue_notice.h"

#include <fmt/format.h>

#include "libclient/base/path.h"
#include "libclient/cli/io/streams.h"
#include "libclient/cli/io/text.h"

namespace muster::cli {

Time QueueNotice::step() {
  if (now() >= due_) {
    due_ = kNever;
    status_.emplace([&](const muster_options* options) { return muster_get_status(client_.get(), options, nullptr); });
  }
  if (!status_ || !status_->answer()) return due_;
  const Request::Answer answer = *status_->answer();
  status_.reset();
  const Reason reason = answer.grants_resume_in > Millis(0) ? Reason::kPause : Reason::kHolder;
  if (answer.status == MUSTER_OK && reason != reported_) {
    reported_ = reason;
    if (reason == Reason::kPause) {
      report(fmt::format("waiting for the lock {}: {}", base::quote(key_), grant_pause_text(answer.grants_resume_in)));
    } else {
      report_holder();
    }
  }
  due_ = now() + kNoticeDelay;
  return due_;
}

void QueueNotice::report_holder() const {
  const auto done = [](const muster_result* result, void* client) {
    if (result->status != MUSTER_OK) return;
    const muster_entry& holder = result->leader->entry;
    // The grant may have come since the question was asked.
    if (holder.session == muster_session_id(static_cast<muster_client*>(client))) return;
    report(fmt::format("waiting for the lock {}, which {} holds (pid {} on {})", base::quote(holder.key),
                       holder.author.name, holder.author.pid, holder.author.host));
  };
  const muster_options options{.done = done, .user = client_.get()};
  muster_leader(client_.get(), key_.c_str(), &options, nullptr);
}

}  // namespace muster::cli
