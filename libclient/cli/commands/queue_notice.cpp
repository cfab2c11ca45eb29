#include "libclient/cli/commands/queue_notice.h"

#include <fmt/format.h>

#include "libclient/base/path.h"
#include "libclient/cli/io/streams.h"
#include "libclient/cli/io/text.h"

namespace muster::cli {
namespace {

/// Takes the answer to muster_leader or muster_locks.
void name_holder(const muster_result* result, void* client) {
  const muster_contender* const first = result->leader != nullptr ? result->leader : result->locks;
  if (first == nullptr || !first->held) return;
  const muster_entry& holder = first->entry;
  // The grant may have come since the question was asked.
  if (holder.session == muster_session_id(static_cast<muster_client*>(client))) return;
  report(fmt::format("waiting for the lock {}, which {} holds{} (pid {} on {})", base::quote(holder.key),
                     holder.author.name, first->shared ? " shared" : "", holder.author.pid, holder.author.host));
}

}  // namespace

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

/// Shared holders are no leaders, so they take a second and costlier question.
void QueueNotice::report_holder() const {
  struct Question {
    muster_client* client;
    std::string key;
  };
  const auto done = [](const muster_result* result, void* user) {
    const std::unique_ptr<Question> question(static_cast<Question*>(user));
    if (result->status != MUSTER_NOT_FOUND) return name_holder(result, question->client);
    const muster_options options{.done = name_holder, .user = question->client};
    muster_locks(question->client, question->key.c_str(), &options, nullptr);
  };
  auto* const question = new Question{client_.get(), key_};
  const muster_options options{.done = done, .user = question};
  if (muster_leader(client_.get(), key_.c_str(), &options, nullptr) != MUSTER_OK) delete question;
}

}  // namespace muster::cli
