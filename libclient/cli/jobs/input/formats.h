// The formats that `load` reads. Each reader streams, gives a bad row where it can go on, and otherwise throws Failure.
#pragma once

#include <optional>

#include "libclient/cli/jobs/input/row.h"
#include "libclient/cli/jobs/input/source.h"

namespace muster::cli {

/// The field of the first and last lines of an export.
inline constexpr std::string_view kExportMark = "muster_export";

struct JsonRecord;

/// Reads JSON Lines a line at a time, so that its caller can pause.
class JsonLinesReader {
 public:
  explicit JsonLinesReader(Source& source) : source_(source) {}

  /// Reads one line. Returns false at the end of the file.
  bool next(const RowSink& sink);

 private:
  void read_mark(const JsonRecord& record, const RowSink& sink);
  void refuse_if_cut_short() const;

  Source& source_;
  std::string text_;
  std::int64_t line_ = 0;
  std::optional<std::int64_t> export_rows_;  ///< How many rows the open export has had so far.
};

/// Reads an object of settings, or an array of rows like those of JSON Lines.
void read_json(Source& source, const RowSink& sink);
void read_env(Source& source, const RowSink& sink);
void read_consul(Source& source, const RowSink& sink);
void read_etcd(Source& source, const RowSink& sink);
/// The separator is whichever one gives a header with `key` and `value`.
void read_table(Source& source, const RowSink& sink);

bool has_table_header(Source& source);

/// Names the format of text that starts with '{'. With `json_extension`, it does not guess at JSON Lines.
std::string_view guess_object_format(Source& source, bool json_extension);

/// The first character that is not white space, or NUL.
char first_character(Source& source);

inline constexpr std::string_view kFormatNames = "jsonl, json, csv, tsv, env, consul or etcd";

struct Format {
  std::string_view name;
  void (*read)(Source&, const RowSink&);
};

/// Returns null if no format has that name.
const Format* find_format(std::string_view name);

bool has_known_extension(std::string_view path);

/// Refuses an archive, a spreadsheet or the like, and says what it is.
void refuse_if_not_text(Source& source);

/// By the extension, or else by how the text starts. It refuses a file that neither identifies.
const Format& guess_format(Source& source);

std::string lowered(std::string_view text);

}  // namespace muster::cli
