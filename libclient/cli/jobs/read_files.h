// Reads the files that `load` was given into a spool.
#pragma once

#include <string>

#include "libclient/cli/arguments.h"
#include "libclient/cli/jobs/spool.h"

namespace muster::cli {

inline constexpr Option kAllowEmptyOption{"--allow-empty", "",
                                          "Accept a file with no keys for --replace, or an etcd dump with no values"};
inline constexpr Option kKeysOption{"--keys", "K",
                                    "relative: --prefix goes before each key; full: each already lies under it"};

/// What reading the files found out.
struct InputSummary {
  /// A digest of the files' bytes and formats, but not of their names.
  std::string digest;
  /// The path that was exported, if all the input is exports of that one path.
  std::optional<std::string> export_root;
  /// The name of a file that has no key to write, if there is one.
  std::optional<std::string> empty_file;
};

/// Reads every file into `spool`, and reports what it left out. Throws Failure for a file that cannot be used, and
/// without --chunked as soon as one job's limits are passed.
InputSummary read_files(const Arguments& arguments, Spool& spool);

}  // namespace muster::cli
