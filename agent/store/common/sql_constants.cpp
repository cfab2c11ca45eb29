#include "agent/store/common/sql_constants.h"

#include <fmt/format.h>
#include <mysqld_error.h>

#include "agent/core/model/lock_record.h"
#include "agent/store/common/driver.h"
#include "agent/store/mysql/chunk.h"
#include "agent/store/postgres/chunk.h"

namespace muster::store {

SqlConstants sql_constants() {
  const auto text = [](auto value) { return std::to_string(number(value)); };
  SqlConstants constants{
      {"@add@", text(core::Action::kAdd)},
      {"@update@", text(core::Action::kUpdate)},
      {"@delete@", text(core::Action::kDelete)},
      {"@data@", text(core::Kind::kData)},
      {"@session@", text(core::Kind::kSession)},
      {"@lock@", text(core::Kind::kLock)},
      {"@committed@", text(core::Outcome::kCommitted)},
      {"@conflict@", text(core::Outcome::kConflict)},
      {"@busy@", text(core::Outcome::kBusy)},
      {"@fenced@", text(core::Outcome::kFenced)},
      {"@page_rows@", text(core::kPageRows)},
      {"@page_bytes@", text(core::kPageBytes)},
      {"@max_key_bytes@", text(core::kMaxRecordKeyBytes)},
      {"@lock_suffix_bytes@", text(core::kLockSuffixBytes)},
      {"@compaction_bytes@", text(CompactionSize::kMaxBytes)},
      {"@busy_after_ms@", text(kBusyAfter.count())},
      {"@delete_mask@", text(MysqlChunk::kDeleteMask)},
      {"@lock_errors@", fmt::format("{}, {}", ER_LOCK_WAIT_TIMEOUT, ER_LOCK_DEADLOCK)},
  };
  // On PostgreSQL a field's name stands for its offset, and on MySQL for the expression that reads it.
  for (std::size_t offset = 0; const auto& [name, width] : kPostgresHeader) {
    constants[fmt::format("@header.{}@", name)] = text(offset);
    offset += width;
  }
  for (std::size_t offset = 0; const auto& [name, width] : kMysqlEntry) {
    constants[fmt::format("@entry.{}@", name)] =
        fmt::format("CAST(SUBSTRING(entries, entry + {}, {}) AS SIGNED)", offset + 1, width);
    offset += width;
  }
  return constants;
}

}  // namespace muster::store
