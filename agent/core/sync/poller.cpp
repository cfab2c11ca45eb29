#include "agent/core/sync/poller.h"

#include <algorithm>
#include <ranges>

#include "libclient/base/path.h"

namespace muster::core {
namespace {

constexpr Duration kFastestPoll = 2ms;
constexpr Duration kSlowestPoll = 75ms;
/// Declaring an interest costs the database a write. So one stays declared for between one and two of these periods
/// after its last holder has gone, since the same lock is likely to be waited for again.
constexpr Duration kSweepPeriod = 10s;
constexpr std::size_t kMaxDeclared = 64;

bool covers(const Dependency& declared, Kind kind, std::string_view key) {
  return declared.kind == kind &&
         (declared.on == Dependency::On::kRecord ? key == declared.key : key.starts_with(declared.key));
}

/// Shortens the longest keys to prefixes until few enough are left. The agent is then woken more often than it need be.
void generalize(std::vector<Dependency>& interests) {
  while (interests.size() > kMaxDeclared) {
    const std::size_t longest =
        std::ranges::max(interests, {}, [](const auto& each) { return each.key.size(); }).key.size();
    for (Dependency& interest : interests) {
      interest.on = Dependency::On::kPrefix;
      interest.key.resize(base::clip(interest.key, longest * 3 / 4).size());
    }
    std::ranges::sort(interests);
    interests.erase(std::ranges::unique(interests).begin(), interests.end());
  }
}

}  // namespace

Poller::Poller(const Timers& timers, const Replica& replica, LogFollower& follower)
    : timers_(timers),
      follower_(follower),
      subscriptions_{replica.committed.subscribe(std::bind_front(&Poller::committed, this)),
                     follower.read_begun.subscribe([this] { read_begun(); })} {}

Poller::Interest Poller::declare(std::vector<Dependency> records) {
  // Clients' limits count only the interests in use, so the others must not pile up between sweeps.
  if (wanted_.size() >= sweep_at_size_) sweep();
  Interest interest{ScopedCount(holders_)};
  std::size_t used = 1;
  for (Dependency& record : records) {
    const auto covers_it = [&](const Dependency& declared) {
      return covers(declared, record.kind, record.key) &&
             (declared.on == Dependency::On::kPrefix || declared.on == record.on);
    };
    if (!declared_ || std::ranges::none_of(*declared_, covers_it)) outdated_ = true;
    Holders& holders = wanted_[std::move(record)];
    holders.recent = true;
    interest.at(used++) = ScopedCount(holders.count);
  }
  last_activity_at_ = timers_.now();
  return interest;
}

/// The declared set changes only with a call that reads the end of the log, so no commit falls between the two.
void Poller::read_begun() {
  notified_ = false;
  last_read_at_ = timers_.now();
  if (timers_.now() >= sweep_at_) sweep();
  if (outdated_) update_declared();
}

void Poller::sweep() {
  sweep_at_ = timers_.now() + kSweepPeriod;
  const auto is_unused = [](const auto& entry) { return entry.second.count == 0 && !entry.second.recent; };
  if (std::erase_if(wanted_, is_unused) > 0) outdated_ = true;
  for (auto& [record, holders] : wanted_) holders.recent = holders.count > 0;
  sweep_at_size_ = wanted_.size() + std::max<std::size_t>(wanted_.size() / 4, 1024);
}

void Poller::update_declared() {
  if (wanted_.size() > kMaxDeclared) std::erase_if(wanted_, [](const auto& entry) { return entry.second.count == 0; });
  const auto records = std::views::keys(wanted_);
  std::vector<Dependency> interests(records.begin(), records.end());
  generalize(interests);
  outdated_ = false;
  if (interests.empty()) return declared_.reset();
  if (!declared_ || *declared_ != interests)
    declared_ = std::make_shared<const std::vector<Dependency>>(std::move(interests));
}

void Poller::committed(std::span<const Event> transaction) {
  if (holders_ == 0 || !declared_ || !polls()) return;
  const auto is_of_interest = [&](const Event& event) {
    return std::ranges::any_of(*declared_,
                               [&](const auto& each) { return covers(each, event.record.kind(), event.record.key()); });
  };
  if (std::ranges::any_of(transaction, is_of_interest)) last_activity_at_ = timers_.now();
}

Instant Poller::due() const {
  if (holders_ == 0) return kNever;
  if (notified_ || outdated_) return kAtOnce;
  if (!polls()) return kNever;
  return last_read_at_ + std::clamp((last_read_at_ - last_activity_at_) / 4, kFastestPoll, kSlowestPoll);
}

CallBody Poller::start() {
  const bool only_if_woken = !notified_ && !outdated_;
  return Read{.after = follower_.begin_read(), .only_if_woken = only_if_woken};
}

void Poller::answered(const CallBody& /*call*/, Answer answer) {
  auto& page = std::get<LogPage>(answer);
  if (!page.skipped) follower_.follow(std::move(page));
}

}  // namespace muster::core
