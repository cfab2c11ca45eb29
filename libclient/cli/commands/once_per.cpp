#include "libclient/cli/commands/once_per.h"

#include <fmt/format.h>

#include "libclient/base/path.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/io/streams.h"
#include "libclient/cli/io/text.h"

namespace muster::cli {
namespace {

Millis wall_time() { return std::chrono::floor<Millis>(std::chrono::system_clock::now().time_since_epoch()); }

}  // namespace

Period::Period(std::string lock_key, Millis length)
    : lock_key_(std::move(lock_key)),
      record_key_(lock_key_ + "/.once-per"),
      length_(length),
      start_(wall_time() / length * length) {}

bool Period::has_run(Client& client) const {
  const Reply reply = client.find(muster_get, record_key_.c_str(), nullptr);
  if (!reply) return false;
  const auto last_ms = parse_number<std::int64_t>(view_of(reply->entry->value));
  if (!last_ms) {
    throw Failure(kRefused, fmt::format("the key {} does not hold a time; delete it", base::quote(record_key_)));
  }
  if (Millis(*last_ms) > wall_time() + length_) {
    report(fmt::format("{} made the run for {} already; check its clock and this host's, then delete the key {}",
                       reply->entry->author.host, time_text(*last_ms), base::quote(record_key_)));
  }
  return Millis(*last_ms) >= start_;
}

bool Period::record_run(Client& client, std::int64_t token) const {
  if (has_run(client)) return false;
  const muster_condition held{.test = MUSTER_IF_LOCK, .key = lock_key_.c_str(), .token = token};
  const muster_options options{.conditions = &held, .condition_count = 1};
  const muster_status status =
      muster_put(client.get(), record_key_.c_str(), bytes_of(std::to_string(start_.count())), &options, nullptr);
  if (status == MUSTER_CONDITION) throw Failure(kLockLost, "the lock was lost before the command started; try again");
  check(status);
  return true;
}

}  // namespace muster::cli
