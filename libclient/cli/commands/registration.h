// An ephemeral key that is kept in step with whether it is wanted.
#pragma once

#include <optional>
#include <string>

#include "libclient/cli/background_watch.h"

namespace muster::cli {

/// While the key is wanted, it is put back after a lost session and after anyone deletes it.
class Registration {
 public:
  Registration(Client& client, std::string key, std::string value);

  /// Call it after each Client::wait, and at `due`. Throws Failure if the key is refused before it was ever put.
  void step(bool wanted);
  Time due() const { return due_; }

  bool was_put() const { return was_put_; }
  /// Whether a request to take the key out awaits its answer.
  bool removing() const { return removing_.has_value(); }

 private:
  void collect_answers();
  void note_failure(const Request::Answer& answer);
  bool present() const;

  Client& client_;
  std::string key_;
  std::string value_;
  std::optional<Request> adding_;
  std::optional<Request> removing_;
  bool was_put_ = false;
  bool may_exist_ = false;
  std::int64_t session_ = 0;  ///< The one that the key was put in.
  std::int64_t put_revision_ = 0;
  std::int64_t deleted_revision_ = 0;
  Time retry_time_;
  Time notice_time_ = kNever;  ///< When to say that the key is still awaited.
  Time due_ = kNever;
  std::string last_failure_;
  BackgroundWatch deletions_;
};

}  // namespace muster::cli
