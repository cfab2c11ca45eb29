#include "agent/io/user_names.h"

#include <pwd.h>

#include <system_error>
#include <thread>
#include <vector>

#include "libclient/base/limits.h"
#include "libclient/base/path.h"

namespace muster::io {
namespace {

constexpr std::chrono::milliseconds kLongestWait(50);
/// Users are added and renamed while the agent runs.
constexpr std::chrono::minutes kKeepFor(10);
constexpr std::size_t kMaxKnown = 4096;

std::string look_up(uid_t uid) {
  std::vector<char> buffer(16 * base::kKiB);
  passwd entry{};
  passwd* found = nullptr;
  ::getpwuid_r(uid, &entry, buffer.data(), buffer.size(), &found);
  const std::string name = found != nullptr ? found->pw_name : "";
  return name.size() <= base::kMaxNameBytes && base::is_printable(name) ? name : "";
}

bool has_come(const std::shared_future<std::string>& name) {
  return name.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

}  // namespace

std::string UserNames::find(uid_t uid) try {
  // One look-up runs at a time, so a server that hangs costs one thread and one wait.
  const bool may_look_up = !latest_.valid() || has_come(latest_);
  if (may_look_up && (Clock::now() >= forget_at_ || known_.size() == kMaxKnown)) {
    known_.clear();
    forget_at_ = Clock::now() + kKeepFor;
  }
  if (may_look_up && !known_.contains(uid)) {
    std::packaged_task<std::string(uid_t)> task(look_up);
    latest_ = task.get_future().share();
    std::thread(std::move(task), uid).detach();
    known_[uid] = latest_;
    latest_.wait_for(kLongestWait);
  }
  const auto found = known_.find(uid);
  return found != known_.end() && has_come(found->second) ? found->second.get() : "";
} catch (const std::system_error&) {
  return "";  // The system has no thread to spare.
}

}  // namespace muster::io
