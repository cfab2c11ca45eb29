#include "libclient/cli/jobs/spool.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <cstring>

#include "libclient/base/path.h"

namespace muster::cli {

Spool::Hash Spool::hash_of(std::string_view text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return {hash.low64, hash.high64};
}

void Spool::add(const SourceRow& row, bool full_key) {
  constexpr std::size_t kSliceBytes = 2 * base::kMiB;
  if (const base::Result<std::string> key = target_key(full_key ? "/" : prefix_, row)) {
    const Sighting here{hash_of(row.key).first, files_.size() - 1, row.line};
    const auto& [hash, first] = *first_seen_.try_emplace(hash_of(*key), here).first;
    if (first.spelling != here.spelling) spelt_otherwise_.try_emplace(hash, here);
    append(row.erase ? Head::Kind::kErase : Head::Kind::kPut, full_key, row.line, row.key, row.value);
    ++keys_;
    ++filling_.keys;
    bytes_ += key->size() + row.value.size();
    filling_.bytes += key->size() + row.value.size();
  } else {
    const bool shown = rows_ - keys_ < base::kMaxBadRows;
    append(Head::Kind::kBad, false, row.line, "", shown ? key.error().message : "");
  }
  ++rows_;
  if (++filling_.rows == base::kMaxPartRows || buffer_.size() >= kSliceBytes) seal();
}

void Spool::append(Head::Kind kind, bool full_key, std::int64_t line, std::string_view key, std::string_view value) {
  const Head head{line,
                  kind,
                  full_key,
                  static_cast<std::uint32_t>(files_.size() - 1),
                  static_cast<std::uint32_t>(key.size()),
                  static_cast<std::uint32_t>(value.size())};
  buffer_.append(reinterpret_cast<const char*>(&head), sizeof head).append(key).append(value);
}

void Spool::seal() {
  if (filling_.rows == 0) return;
  file_.write(filling_.offset, buffer_);
  filling_.size = buffer_.size();
  slices_.push_back(std::exchange(filling_, {.offset = filling_.offset + buffer_.size()}));
  buffer_.clear();
}

bool Spool::has(std::string_view key) const {
  const Hash hash = hash_of(key);
  return first_seen_.contains(hash) && !spelt_otherwise_.contains(hash);
}

/// Why the row is bad, if another source key becomes the same key.
std::string Spool::collision(std::string_view source_key, const std::string& key) const {
  if (spelt_otherwise_.empty()) return "";
  const auto second = spelt_otherwise_.find(hash_of(key));
  if (second == spelt_otherwise_.end()) return "";
  const Sighting& first = first_seen_.at(second->first);
  const Sighting& other = first.spelling == hash_of(source_key).first ? second->second : first;
  return fmt::format("the key {} and a different one at {}:{} would both become {}", base::quote(source_key),
                     files_[other.file], other.line, base::quote(key));
}

std::vector<base::Row> Spool::read(const Slice& slice, Tally& tally) const {
  const std::string bytes = file_.read(slice.offset, slice.size);
  std::vector<base::Row> rows;
  for (std::string_view rest = bytes; !rest.empty();) {
    Head head;
    std::memcpy(&head, rest.data(), sizeof head);
    const std::string_view key = rest.substr(sizeof head, head.key_size);
    const std::string_view value = rest.substr(sizeof head + key.size(), head.value_size);
    rest.remove_prefix(sizeof head + key.size() + value.size());
    if (head.kind == Head::Kind::kBad) {
      tally.add_bad(files_[head.file], head.line, value);
      continue;
    }
    std::string target = *target_key(head.full_key != 0 ? "/" : prefix_, {.key = key});
    if (const std::string problem = collision(key, target); !problem.empty()) {
      tally.add_bad(files_[head.file], head.line, problem);
    } else {
      ++tally.good;
      rows.push_back({std::move(target), std::string(value), head.kind == Head::Kind::kErase});
    }
  }
  return rows;
}

}  // namespace muster::cli
