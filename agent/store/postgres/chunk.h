// Events as a row of muster_log, which is called a chunk.
//
// Each event has an element of `headers`. Its value, detail and author are in `bodies`, at offsets that count from 0.
// The detail follows the value, and neighbours with the same author share one copy of it.
#pragma once

#include <array>
#include <vector>

#include "agent/store/common/arguments.h"
#include "agent/store/common/page.h"
#include "agent/store/postgres/binary.h"

namespace muster::store {

/// A header has these big-endian numbers, with their widths in bytes. The key takes up the rest of it.
inline constexpr auto kPostgresHeader = std::to_array<HeaderField>({{"action", 1},
                                                                    {"last", 1},
                                                                    {"owner", 8},
                                                                    {"value_at", 4},
                                                                    {"value_size", 4},
                                                                    {"detail_size", 4},
                                                                    {"author_at", 4},
                                                                    {"author_size", 4},
                                                                    {"kind", 1},
                                                                    {"key", 0}});

/// Adds the arguments `headers` and `bodies`.
void add_chunk(Arguments& arguments, const std::vector<core::Event>& changes);

/// A row of the view muster_chunk, less its registry. It views the reply that it came in.
class PostgresChunk {
 public:
  explicit PostgresChunk(PostgresFields row)
      : row_(std::move(row)), headers_(PostgresFields::of_array(row_.bytes(kHeaders))) {}

  core::Revision first() const { return row_.integer(kFirstRevision); }
  core::Revision last() const { return row_.integer(kLastRevision); }
  StoredRow event(core::Revision revision) const;

 private:
  enum Column : std::uint8_t { kFirstRevision, kLastRevision, kBatch, kTime, kHeaders, kBodies };

  PostgresFields row_;
  PostgresFields headers_;
};

}  // namespace muster::store
