#include "libclient/cli/commands/registration.h"

#include <fmt/format.h>

#include "libclient/base/path.h"
#include "libclient/cli/io/streams.h"
#include "libclient/cli/operators/words.h"

namespace muster::cli {
namespace {

constexpr Millis kRegistrationRetry(500);

}  // namespace

Registration::Registration(Client& client, std::string key, std::string value)
    : client_(client),
      key_(std::move(key)),
      value_(std::move(value)),
      deletions_(client, key_, MUSTER_EXACT, [this](const muster_event& event) {
        if (event.type == MUSTER_EVENT_DELETE) deleted_revision_ = event.revision;
        if (*event.cause != '\0' && was_put_ && event.entry->session == session_) {
          report(fmt::format("the key {} went with its session: {}", base::quote(key_), cause_text(event)));
        }
        if (event.type == MUSTER_EVENT_RESET) put_revision_ = deleted_revision_ = 0;
      }) {}

/// Whether the last put is newer than any delete that the watch has seen, and was made in the present session.
bool Registration::present() const {
  return put_revision_ > deleted_revision_ && session_ == muster_session_id(client_.get());
}

void Registration::step(bool wanted) {
  // The key is put only once its deletes are watched.
  deletions_.step();
  due_ = deletions_.due();
  if (!deletions_.started()) return;
  collect_answers();
  if (now() >= notice_time_) {
    report(
        fmt::format("waiting for the key {}: another session has it, or the agent is out of touch", base::quote(key_)));
    notice_time_ = kNever;
  }
  const bool needs_request = !removing_ && (wanted ? !adding_ && !present() : may_exist_);
  if (needs_request && now() >= retry_time_) {
    if (wanted) {
      may_exist_ = true;
      notice_time_ = now() + kNoticeDelay;
      adding_.emplace(
          [&](const muster_options* options) {
            return muster_register(client_.get(), key_.c_str(), bytes_of(value_), options, nullptr);
          },
          muster_options{.timeout_ms = MUSTER_FOREVER});
    } else {
      adding_.reset();
      notice_time_ = kNever;
      put_revision_ = 0;
      removing_.emplace(
          [&](const muster_options* options) { return muster_deregister(client_.get(), key_.c_str(), options); });
    }
    due_ = now();  // The library may have refused it on the spot.
  } else {
    due_ = needs_request ? retry_time_ : notice_time_;
  }
}

void Registration::collect_answers() {
  if (adding_ && adding_->answer()) {
    const Request::Answer answer = *adding_->answer();
    adding_.reset();
    notice_time_ = kNever;
    if (!was_put_ && !answer.is_transient()) check(answer.status, answer.message.c_str());
    if (answer.status != MUSTER_OK) return note_failure(answer);
    was_put_ = true;
    put_revision_ = answer.revision;
    session_ = muster_session_id(client_.get());
    last_failure_.clear();
  }
  if (removing_ && removing_->answer()) {
    const Request::Answer answer = *removing_->answer();
    removing_.reset();
    if (answer.status != MUSTER_OK) return note_failure(answer);
    may_exist_ = false;
  }
}

void Registration::note_failure(const Request::Answer& answer) {
  retry_time_ = now() + kRegistrationRetry;
  if (last_failure_ != answer.message) report(answer.message + "; trying again");
  last_failure_ = answer.message;
}

}  // namespace muster::cli
