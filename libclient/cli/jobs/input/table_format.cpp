// CSV and TSV.
#include <csv.h>
#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "libclient/base/path.h"
#include "libclient/cli/jobs/input/formats.h"

namespace muster::cli {
namespace {

using Cells = std::vector<std::string>;

/// libcsv, with line numbers and with every space kept.
class CsvParser {
 public:
  /// `cells` is null for a row that has text after a closing quote.
  using OnRow = std::function<void(std::int64_t line, const Cells* cells)>;

  CsvParser(char separator, OnRow on_row) : separator_(separator), on_row_(std::move(on_row)) { start(); }
  CsvParser(const CsvParser&) = delete;
  CsvParser& operator=(const CsvParser&) = delete;
  ~CsvParser() { csv_free(&parser_); }

  std::int64_t row_line() const { return row_line_; }
  std::size_t row_bytes() const { return row_bytes_; }

  void feed(std::string_view text) {
    while (!text.empty()) {
      const auto* const end = std::ranges::find_if(text, [](char byte) { return byte == '\n' || byte == '\r'; });
      const std::string_view piece = text.substr(0, end - text.begin() + 1);
      text.remove_prefix(piece.size());
      if (!skipping_) parse(piece);
      const bool completes_crlf = after_return_ && piece == "\n";
      if (piece.back() == '\r' || (piece.back() == '\n' && !completes_crlf)) ++line_;
      after_return_ = piece.back() == '\r';
      if (after_return_ || piece.back() == '\n') skipping_ = false;
      if (row_ended_) deliver();
    }
  }

  /// False if the text ends inside quotes.
  bool finish() {
    if (csv_fini(&parser_, on_cell, on_end, this) != 0) return false;
    if (row_ended_) deliver();
    return true;
  }

 private:
  static constexpr unsigned char kStrict = CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL;

  void start() {
    csv_init(&parser_, kStrict);
    csv_set_delim(&parser_, separator_);
    csv_set_space_func(&parser_, [](unsigned char /*byte*/) { return 0; });
    csv_set_blk_size(&parser_, 64 * base::kKiB);
  }

  void parse(std::string_view piece) {
    row_bytes_ += piece.size();
    for (;;) {
      piece.remove_prefix(csv_parse(&parser_, piece.data(), piece.size(), on_cell, on_end, this));
      if (piece.empty()) return;
      if (csv_error(&parser_) != CSV_EPARSE) throw std::bad_alloc();
      if (parser_.quoted != 0) return abandon_row();
      // A quote in a cell that did not start with one is just a character, as in 5" or {"a":1}.
      csv_set_opts(&parser_, CSV_REPALL_NL);
      piece.remove_prefix(csv_parse(&parser_, piece.data(), 1, on_cell, on_end, this));
      csv_set_opts(&parser_, kStrict);
    }
  }

  void abandon_row() {
    csv_free(&parser_);
    start();
    skipping_ = row_ended_ = malformed_ = true;
  }

  void deliver() {
    if (malformed_ || !cells_.empty()) on_row_(row_line_, malformed_ ? nullptr : &cells_);
    cells_.clear();
    row_ended_ = malformed_ = false;
    row_line_ = line_;
    row_bytes_ = 0;
  }

  static void on_cell(void* text, std::size_t size, void* self) noexcept {
    static_cast<CsvParser*>(self)->cells_.emplace_back(size == 0 ? "" : static_cast<const char*>(text), size);
  }
  static void on_end(int /*terminator*/, void* self) noexcept { static_cast<CsvParser*>(self)->row_ended_ = true; }

  char separator_;
  OnRow on_row_;
  csv_parser parser_{};
  Cells cells_;
  std::int64_t line_ = 1;
  std::int64_t row_line_ = 1;
  std::size_t row_bytes_ = 0;
  bool row_ended_ = false;
  bool malformed_ = false;
  bool skipping_ = false;  ///< The rest of a malformed row's line is being skipped.
  bool after_return_ = false;
};

/// Without the spaces around it, no-break ones and byte-order marks included.
std::string_view without_padding(std::string_view cell) {
  for (std::size_t size = 0; size != cell.size();) {
    size = cell.size();
    for (const std::string_view space : {" ", "\t", "\xc2\xa0", kByteOrderMark.data()}) {
      if (cell.starts_with(space)) cell.remove_prefix(space.size());
      if (cell.ends_with(space)) cell.remove_suffix(space.size());
    }
  }
  return cell;
}

/// The column that a cell would name in a header. A byte-order mark before a quote leaves the quotes in the cell.
std::string column_name(std::string_view cell) {
  std::string name = lowered(without_padding(cell));
  if (cell.starts_with(kByteOrderMark)) std::erase(name, '"');
  return name;
}

bool is_header(const Cells& cells) {
  const auto names = [&](std::string_view name) {
    constexpr std::size_t kLongestPaddedName = 64;
    return std::ranges::any_of(
        cells, [&](const std::string& cell) { return cell.size() < kLongestPaddedName && column_name(cell) == name; });
  };
  return names("key") && names("value");
}

bool is_blank(std::string_view cell) { return without_padding(cell).empty(); }

struct TableHeader {
  char separator = 0;
  std::int64_t line = 0;
  Cells names;
  bool spaced = false;  ///< As in "key, value".

  std::size_t column(std::string_view name) const { return std::ranges::find(names, name) - names.begin(); }
};

/// The first row, in the first block, that names both columns. Its line is 0 if there is none.
TableHeader first_header(Source& source) {
  TableHeader best;
  for (const char separator : {',', ';', '\t', '|'}) {
    CsvParser parser(separator, [&](std::int64_t line, const Cells* cells) {
      if (cells == nullptr || !is_header(*cells) || (best.line != 0 && line >= best.line)) return;
      TableHeader header{separator, line};
      for (const std::string& cell : *cells) header.names.push_back(column_name(cell));
      header.spaced = (*cells)[header.column("value")].starts_with(' ');
      best = std::move(header);
    });
    parser.feed(source.peek());
    parser.finish();
  }
  return best;
}

TableHeader find_header(Source& source) {
  TableHeader best = first_header(source);
  if (best.line == 0) source.refuse("has no header that names the columns 'key' and 'value'; add one, as in key,value");
  if (std::ranges::count(best.names, "key") + std::ranges::count(best.names, "value") > 2) {
    source.refuse(
        fmt::format("names 'key' or 'value' twice at line {}; rename the column that is not meant", best.line));
  }
  while (best.names.back().empty()) best.names.pop_back();
  return best;
}

}  // namespace

bool has_table_header(Source& source) { return first_header(source).line != 0; }

void read_table(Source& source, const RowSink& sink) {
  const TableHeader header = find_header(source);
  const std::size_t key = header.column("key");
  const std::size_t value = header.column("value");
  for (const std::string& name : header.names) {
    if (!name.empty() && name != "key" && name != "value") sink.note("columns other than key and value ignored");
  }
  CsvParser parser(header.separator, [&](std::int64_t line, const Cells* row) {
    if (line == header.line || (row != nullptr && std::ranges::all_of(*row, is_blank))) return;
    if (line < header.line) {
      const bool is_title = row == nullptr || row->size() <= std::max(key, value) || is_blank((*row)[key]) ||
                            is_blank((*row)[value]) || row->front().starts_with('#');
      if (is_title) return sink.note("rows above the header skipped");
      return sink.bad(line, "it has a key and a value, but is above the header; move it below, or remove it");
    }
    if (row == nullptr) return sink.bad(line, R"(text follows a closing quote; inside quotes, write a quote as "")");
    const Cells& cells = *row;
    if (cells.size() <= std::max(key, value)) return sink.bad(line, "it has too few cells for a key and a value");
    if (is_header(cells)) {
      if (column_name(cells[key]) != "key" || column_name(cells[value]) != "value") {
        source.refuse(
            fmt::format("has a second header, with other columns, at line {}; name each file by itself", line));
      }
      return sink.bad(line,
                      "it repeats the header; name each file by itself, or if it is a row, write its key as /key");
    }
    if (cells[key].starts_with('#')) {
      return sink.bad(line, "it looks like a comment; remove it, or if it is a row, put / before its key");
    }
    if (cells.size() > header.names.size() &&
        !std::all_of(cells.begin() + std::ssize(header.names), cells.end(), is_blank)) {
      return sink.bad(line, "it has more cells than the header; put quotes around a value that holds the separator");
    }
    if (!base::is_utf8(cells[value])) return sink.bad(line, "its value is not UTF-8; save the file as UTF-8");
    if (header.spaced && cells[value].starts_with(' ')) {
      return sink.bad(line,
                      "a space follows the separator, here and in the header; remove both, or if it is part of the "
                      "value, the header's");
    }
    if (without_padding(cells[key]) != cells[key]) {
      return sink.bad(line, "the key " + base::quote(cells[key]) + " starts or ends with a space; remove it");
    }
    sink.row({line, cells[key], cells[value]});
  });
  for (std::string_view block = source.peek(); !block.empty(); block = source.peek()) {
    parser.feed(block);
    source.skip(block.size());
    if (parser.row_bytes() > kMaxRowTextBytes) {
      source.refuse(fmt::format("has a row of over 8 MiB at line {}; check its quotes", parser.row_line()));
    }
  }
  if (!parser.finish()) {
    source.refuse(fmt::format("is cut short: a quote in the row at line {} is never closed", parser.row_line()));
  }
}

}  // namespace muster::cli
