// What the history of keys and the history of locks share, and the second of them.
#pragma once

#include "libclient/cli/client.h"
#include "libclient/cli/io/json.h"
#include "libclient/cli/io/table.h"

namespace muster::cli {

/// Reads the history of the operand PATH, and prints the lines that its user makes of that.
class HistoryPrinter {
 public:
  HistoryPrinter(const Arguments& arguments, Table::Row headings);

  /// Calls `on_event` with each event that has an entry.
  void read(Client& client, muster_options options, const Watch::Handler& on_event);
  void add_row(Table::Row row);
  void add_json(const Json& object);
  /// Also says how far back it looked, where an empty or short history could be taken for the whole story.
  void finish();

 private:
  std::string path_;
  bool json_;
  Table table_;
  std::size_t lines_ = 0;
  std::int64_t horizon_revision_ = 0;
  std::int64_t horizon_time_ms_ = 0;
};

/// `muster history --locks`.
int print_lock_history(const Arguments& arguments, std::int64_t from_revision);

}  // namespace muster::cli
