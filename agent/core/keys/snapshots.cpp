#include "agent/core/keys/snapshots.h"

#include <algorithm>

namespace muster::core {
namespace {

constexpr std::size_t kMinSharedRecords = 1000;

}  // namespace

std::string_view Snapshots::child_name(std::string_view key, std::string_view path) {
  const std::string_view below = key.substr(path == "/" ? 1 : path.size() + 1);
  return below.substr(0, below.find('/'));
}

SnapshotPtr Snapshots::take(std::string_view path, Of of) {
  if (shared_at_ != replica_.position()) shared_.clear();
  shared_at_ = replica_.position();
  std::pair<std::string, Of> name(path, of);
  if (const auto found = shared_.find(name); found != shared_.end()) {
    if (SnapshotPtr snapshot = found->second.lock()) return snapshot;
  }
  if (records_ >= max_records_) return nullptr;

  std::vector<Record> records = collect(path, of);
  ScopedCount counted(records_, records.size());
  auto snapshot =
      std::make_shared<const Snapshot>(Snapshot{replica_.position(), std::move(records), std::move(counted)});
  if (snapshot->records.size() >= kMinSharedRecords) shared_[std::move(name)] = snapshot;
  return snapshot;
}

std::vector<Record> Snapshots::collect(std::string_view path, Of of) const {
  const Records& all = replica_.records();
  const std::string prefix = path == "/" ? "/" : std::string(path) + '/';
  std::vector<Record> found;
  if (of == Of::kKey || (of == Of::kSubtree && path != "/")) {
    if (Record top = all.find(Kind::kData, path)) found.push_back(std::move(top));
  }
  if (of == Of::kSubtree) all.collect(Kind::kData, prefix, found);
  if (of != Of::kChildren) return found;

  all.for_each_child(prefix, [&](std::string_view /*child*/, const Record& first) { found.push_back(first); });
  // "a" and "a/x" are one child, though "a-b" sorts between them.
  const auto name = [&](const Record& record) { return child_name(record.key(), path); };
  if (!std::ranges::is_sorted(found, {}, name)) std::ranges::sort(found, {}, name);
  found.erase(std::ranges::unique(found, {}, name).begin(), found.end());
  return found;
}

}  // namespace muster::core
