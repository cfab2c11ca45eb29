// Aligned columns for people.
#pragma once

#include <string>
#include <vector>

namespace muster::cli {

/// Cells may hold any bytes: control characters are escaped, so a row is always one line.
class Table {
 public:
  using Row = std::vector<std::string>;

  Table() = default;
  explicit Table(Row headings) { add(std::move(headings)); }

  void add(Row row);

  /// Gives the rows added since the last call, as lines with no newline.
  std::vector<std::string> take_lines();

  /// Prints the rows added since the last call. Columns never narrow, so a long table can be printed in parts.
  void print();

 private:
  std::vector<Row> rows_;
  std::vector<std::size_t> widths_;
};

}  // namespace muster::cli
