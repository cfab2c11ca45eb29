#include "libclient/cli/io/table.h"

#include <fmt/format.h>

#include <algorithm>

#include "libclient/cli/io/streams.h"
#include "libclient/cli/io/text.h"

namespace muster::cli {
namespace {

/// The columns that `text` takes on a terminal, where some characters take two. fmt knows which, but tells only by
/// how much it pads.
std::size_t display_width(std::string_view text) {
  return 2 * text.size() - fmt::formatted_size("{:{}}", text, text.size());
}

}  // namespace

void Table::add(Row row) {
  widths_.resize(std::max(widths_.size(), row.size()));
  for (std::size_t column = 0; column < row.size(); ++column) {
    row[column] = without_controls(row[column]);
    widths_[column] = std::max(widths_[column], display_width(row[column]));
  }
  rows_.push_back(std::move(row));
}

std::vector<std::string> Table::take_lines() {
  std::vector<std::string> lines;
  for (Row& row : rows_) {
    while (!row.empty() && row.back().empty()) row.pop_back();
    std::string& line = lines.emplace_back();
    for (std::size_t column = 0; column < row.size(); ++column) {
      line += column + 1 == row.size() ? row[column] : fmt::format("{:{}}  ", row[column], widths_[column]);
    }
  }
  rows_.clear();
  return lines;
}

void Table::print() {
  for (const std::string& line : take_lines()) print_line(line);
}

}  // namespace muster::cli
