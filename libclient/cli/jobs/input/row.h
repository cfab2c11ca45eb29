// The rows that every format's reader produces, and where it sends them.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace muster::cli {

/// A row points into its reader's memory, so it is valid only until the next row is read.
struct SourceRow {
  std::int64_t line = 0;
  std::string_view key;  ///< As the file has it, not yet normalized.
  std::string_view value;
  bool erase = false;
  std::string_view problem;  ///< Why the row is bad, if it is.
  bool exported = false;     ///< It lies between the first and last lines of an export.
  std::int64_t ttl_ms = 0;
};

/// What the command line says about input that could be read in two ways.
struct ReadOptions {
  bool format_is_guessed = false;
  bool replace = false;
  bool allow_empty = false;
};

struct RowSink {
  std::function<void(const SourceRow&)> row;
  /// Called for each thing that is left out, with words such as "folder markers skipped".
  std::function<void(std::string_view)> note = [](std::string_view /*what*/) {};
  /// Called at the start of an export with the path that was exported. Exports of 0.1.0 give an empty one.
  std::function<void(const std::string&)> export_root = [](const std::string& /*root*/) {};
  ReadOptions options;

  void bad(std::int64_t line, std::string_view problem) const { row({.line = line, .problem = problem}); }
};

}  // namespace muster::cli
