// What every format is read into.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace muster::cli {

/// It views its reader's memory, and lasts until the next one.
struct SourceRow {
  std::int64_t line = 0;
  std::string_view key;  ///< As the source spells it.
  std::string_view value;
  bool erase = false;
  std::string_view problem;  ///< Why the row is bad, if it is.
};

struct RowSink {
  std::function<void(const SourceRow&)> row;
  /// Called for each thing that is left out, with words such as "folder markers skipped".
  std::function<void(std::string_view)> note = [](std::string_view /*what*/) {};

  void bad(std::int64_t line, std::string_view problem) const { row({.line = line, .problem = problem}); }
};

}  // namespace muster::cli
