#include "libclient/cli/jobs/row_counts.h"

#include <fmt/format.h>

#include "libclient/base/path.h"

namespace muster::cli {

base::Result<std::string> target_key(std::string_view prefix, const SourceRow& row) {
  if (!row.problem.empty()) return base::Error{base::Code::kInvalid, std::string(row.problem)};
  if (row.key.empty()) return base::Error{base::Code::kInvalid, "the key is empty"};
  std::string key(prefix == "/" ? "" : prefix);
  key.append(key.empty() ? "" : "/").append(row.key);
  if (auto error = base::normalize(key)) return *error;
  if (row.value.size() <= base::kMaxValueBytes) return key;
  return base::Error{base::Code::kLimit, fmt::format("the value of {} has {} bytes; the limit is 1 MiB",
                                                     base::quote(key), row.value.size())};
}

void RowCounts::add_bad(std::string_view file, std::int64_t line, std::string_view reason) {
  ++bad;
  if (bad_rows.size() < base::kMaxBadRows) bad_rows.push_back({std::string(file), line, std::string(reason)});
}

std::vector<muster_bad_row> RowCounts::native_bad_rows() const {
  std::vector<muster_bad_row> rows;
  rows.reserve(bad_rows.size());
  for (const base::BadRow& row : bad_rows) rows.push_back({row.file.c_str(), row.line, row.reason.c_str()});
  return rows;
}

}  // namespace muster::cli
