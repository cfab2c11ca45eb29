// Events and dependencies, packed as sql/postgres takes them apart.
#pragma once

#include <string_view>
#include <vector>

#include "agent/store/common/page.h"
#include "agent/store/postgres/binary.h"

namespace muster::store {

/// Adds a chunk's `heads` and `bodies`.
void add_chunk(PostgresParameters& parameters, const std::vector<core::Event>& changes);

/// Adds the four arrays of muster_conflicts.
void add_dependencies(PostgresParameters& parameters, const std::vector<core::Dependency>& dependencies);

/// A row of muster_log. It views the reply that it came in.
class PostgresChunk {
 public:
  explicit PostgresChunk(std::string_view bytes)
      : row_(PostgresFields::of_record(bytes)), heads_(PostgresFields::of_array(row_.bytes(5))) {}

  core::Revision first() const { return row_.integer(1); }
  core::Revision last() const { return row_.integer(2); }
  StoredRow event(core::Revision revision) const;

 private:
  PostgresFields row_;
  PostgresFields heads_;
};

}  // namespace muster::store
