// The formats that `load` reads. Each reader streams, gives a bad row where it can go on, and otherwise throws Failure.
#pragma once

#include <optional>

#include "libclient/cli/jobs/input/row.h"
#include "libclient/cli/jobs/input/source.h"

namespace muster::cli {

/// The field of the first and last lines of an export.
inline constexpr std::string_view kExportMark = "muster_export";

/// Reads JSON Lines a line at a time, so that its caller can pause.
class JsonLinesReader {
 public:
  explicit JsonLinesReader(Source& source) : source_(source) {}

  /// False at the end.
  bool next(const RowSink& sink);

 private:
  void refuse_if_cut_short() const;

  Source& source_;
  std::string text_;
  std::int64_t line_ = 0;
  bool in_export_ = false;
};

void read_consul(Source& source, const RowSink& sink);
void read_etcd(Source& source, const RowSink& sink);
/// The separator is whichever one gives a header with `key` and `value`.
void read_table(Source& source, const RowSink& sink);

struct Format {
  std::string_view name;
  void (*read)(Source&, const RowSink&);
};

/// Null if there is none of that name.
const Format* find_format(std::string_view name);

bool has_known_extension(std::string_view path);

/// By the extension, or else by how the JSON starts.
const Format& guess_format(Source& source);

std::string lowered(std::string_view text);

}  // namespace muster::cli
