// Checks rows, and counts the good and the bad.
#pragma once

#include <muster.h>

#include <string>
#include <vector>

#include "libclient/base/jobs.h"
#include "libclient/base/limits.h"
#include "libclient/base/result.h"
#include "libclient/cli/jobs/input/row.h"

namespace muster::cli {

/// The key that a row writes under `prefix`, or why the row is bad.
base::Result<std::string> target_key(std::string_view prefix, const SourceRow& row);

/// Counts of rows, with the first bad ones.
struct RowCounts {
  void add_bad(std::string_view file, std::int64_t line, std::string_view reason);
  /// The bad rows as libmuster takes them. They point into `bad_rows`.
  std::vector<muster_bad_row> native_bad_rows() const;
  bool passes(double max_filter_ratio) const {
    return static_cast<double>(bad) <= static_cast<double>(good + bad) * max_filter_ratio;
  }

  std::int64_t good = 0;
  std::int64_t bad = 0;
  std::vector<base::BadRow> bad_rows;
};

}  // namespace muster::cli
