// The temporary file of the rows that `load` has read, divided into one slice for each task.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "libclient/cli/jobs/row_counts.h"
#include "libclient/cli/jobs/scratch_file.h"

namespace muster::cli {

/// The input is read once, into a temporary file, before there is a job. So a pipe can be loaded, a task that is tried
/// again gets the same rows, and keys that collide are known whichever tasks they fall in. Memory holds one slice, and
/// a hash of each key. The same input always gives the same slices.
class Spool {
 public:
  /// One task's rows.
  struct Slice {
    std::size_t offset = 0;
    std::size_t size = 0;
    std::size_t rows = 0;  ///< Good or bad.
    /// These two count the good rows as a job's limits do.
    std::size_t keys = 0;
    std::size_t bytes = 0;
    std::size_t first_row = 0;  ///< How many rows come before it.
  };
  /// A row is overruled by a later one with the same key.
  enum class Overruled { kKeep, kSkip };

  explicit Spool(std::string prefix) : prefix_(std::move(prefix)) {}

  void begin_file(std::string name) { files_.push_back(std::move(name)); }
  /// With `full_key`, the prefix is not put before the row's key.
  void add(const SourceRow& row, bool full_key);
  /// Writes out the slice that is being filled. Call it after the last row.
  void finish_slice();

  const std::vector<Slice>& slices() const { return slices_; }
  std::size_t rows() const { return rows_; }
  std::size_t keys() const { return keys_; }
  std::size_t bytes() const { return bytes_; }
  /// How many rows had a key that an earlier row also had.
  std::size_t repeats() const { return keys_ - first_seen_.size(); }
  /// Whether a good row has this full key.
  bool has(std::string_view key) const;

  /// Gives a slice's good rows, with their full keys, and counts all its rows in `counts`.
  std::vector<base::Row> read(const Slice& slice, RowCounts& counts, Overruled overruled = Overruled::kKeep) const;

 private:
  using Hash = std::pair<std::uint64_t, std::uint64_t>;
  struct FirstHalf {
    std::size_t operator()(const Hash& hash) const noexcept { return hash.first; }
  };
  /// Where a key was seen, and a hash of how it was written there before it was normalized.
  struct Occurrence {
    std::uint64_t spelling = 0;
    std::size_t file = 0;
    std::int64_t line = 0;
    std::size_t last_row = 0;  ///< The latest row that has the key.
  };
  /// In the file, this precedes each row's key and value. A bad row has its reason in place of a value.
  struct RowHeader {
    enum class Kind : std::uint16_t { kPut, kErase, kBad };

    std::int64_t line = 0;
    Kind kind = Kind::kPut;
    std::uint16_t full_key = 0;
    std::uint32_t file = 0;
    std::uint32_t key_size = 0;
    std::uint32_t value_size = 0;
    std::int64_t ttl_ms = 0;
  };

  static Hash hash_of(std::string_view text);
  void append(RowHeader::Kind kind, bool full_key, std::int64_t line, std::string_view key, std::string_view value,
              std::int64_t ttl_ms = 0);
  std::string collision(std::string_view source_key, const std::string& key) const;

  std::string prefix_;
  std::vector<std::string> files_;
  ScratchFile file_;
  std::string buffer_;
  Slice open_slice_;
  std::vector<Slice> slices_;
  std::unordered_map<Hash, Occurrence, FirstHalf> first_seen_;
  std::unordered_map<Hash, Occurrence, FirstHalf> other_spellings_;
  std::size_t rows_ = 0;
  std::size_t keys_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace muster::cli
