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
    const Occurrence here{hash_of(row.key).first, files_.size() - 1, row.line};
    auto& [hash, first] = *first_seen_.try_emplace(hash_of(*key), here).first;
    first.last_row = rows_;
    if (first.spelling != here.spelling) other_spellings_.try_emplace(hash, here);
    append(row.erase ? RowHeader::Kind::kErase : RowHeader::Kind::kPut, full_key, row.line, row.key, row.value,
           row.ttl_ms);
    ++keys_;
    ++open_slice_.keys;
    bytes_ += key->size() + row.value.size();
    open_slice_.bytes += key->size() + row.value.size();
  } else {
    const bool shown = rows_ - keys_ < base::kMaxBadRows;
    append(RowHeader::Kind::kBad, false, row.line, "", shown ? key.error().message : "");
  }
  ++rows_;
  if (++open_slice_.rows == base::kMaxPartRows || buffer_.size() >= kSliceBytes) finish_slice();
}

void Spool::append(RowHeader::Kind kind, bool full_key, std::int64_t line, std::string_view key, std::string_view value,
                   std::int64_t ttl_ms) {
  const RowHeader header{line,
                         kind,
                         full_key,
                         static_cast<std::uint32_t>(files_.size() - 1),
                         static_cast<std::uint32_t>(key.size()),
                         static_cast<std::uint32_t>(value.size()),
                         ttl_ms};
  buffer_.append(reinterpret_cast<const char*>(&header), sizeof header).append(key).append(value);
}

void Spool::finish_slice() {
  if (open_slice_.rows == 0) return;
  file_.write(open_slice_.offset, buffer_);
  open_slice_.size = buffer_.size();
  slices_.push_back(open_slice_);
  open_slice_ = {.offset = open_slice_.offset + buffer_.size(), .first_row = rows_};
  buffer_.clear();
}

bool Spool::has(std::string_view key) const {
  const Hash hash = hash_of(key);
  return first_seen_.contains(hash) && !other_spellings_.contains(hash);
}

/// Why the row is bad, if another source key becomes the same key.
std::string Spool::collision(std::string_view source_key, const std::string& key) const {
  if (other_spellings_.empty()) return "";
  const auto second = other_spellings_.find(hash_of(key));
  if (second == other_spellings_.end()) return "";
  const Occurrence& first = first_seen_.at(second->first);
  const Occurrence& other = first.spelling == hash_of(source_key).first ? second->second : first;
  return fmt::format("the key {} and a different one at {}:{} would both become {}", base::quote(source_key),
                     files_[other.file], other.line, base::quote(key));
}

std::vector<base::Row> Spool::read(const Slice& slice, RowCounts& counts, Overruled overruled) const {
  const std::string bytes = file_.read(slice.offset, slice.size);
  std::vector<base::Row> rows;
  std::size_t row = slice.first_row;
  for (std::string_view rest = bytes; !rest.empty(); ++row) {
    RowHeader header;
    std::memcpy(&header, rest.data(), sizeof header);
    const std::string_view key = rest.substr(sizeof header, header.key_size);
    const std::string_view value = rest.substr(sizeof header + key.size(), header.value_size);
    rest.remove_prefix(sizeof header + key.size() + value.size());
    if (header.kind == RowHeader::Kind::kBad) {
      counts.add_bad(files_[header.file], header.line, value);
      continue;
    }
    std::string target = *target_key(header.full_key != 0 ? "/" : prefix_, {.key = key});
    if (const std::string problem = collision(key, target); !problem.empty()) {
      counts.add_bad(files_[header.file], header.line, problem);
    } else {
      ++counts.good;
      if (overruled == Overruled::kSkip && first_seen_.at(hash_of(target)).last_row != row) continue;
      rows.push_back({std::move(target), std::string(value), header.kind == RowHeader::Kind::kErase, header.ttl_ms});
    }
  }
  return rows;
}

}  // namespace muster::cli
