// muster export.
#include <fmt/format.h>

#include "libclient/base/path.h"
#include "libclient/cli/client.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/io/json.h"
#include "libclient/cli/io/streams.h"
#include "libclient/cli/jobs/input/formats.h"

namespace muster::cli {
namespace {

int run_export(const Arguments& arguments) {
  const std::string path = arguments.key("PATH");
  std::int64_t keys = 0;
  bool begun = false;
  Client(arguments).list(path, 0, [&](const muster_result& page) {
    if (!begun) print_json({{kExportMark, "begin"}, {"root", path}});
    begun = true;
    for (const muster_entry& entry : std::span(page.entries, page.count)) {
      if (entry.session != 0) continue;
      Json row{{"key", entry.key}};
      set_value(row, view_of(entry.value));
      if (entry.expires_in_ms != 0) row["expires_in_ms"] = entry.expires_in_ms;
      print_json(row);
      ++keys;
    }
  });
  print_json({{kExportMark, "end"}, {"keys", keys}});
  if (keys == 0) report(fmt::format("there is no persistent key at or below {}", base::quote(path)));
  return kDone;
}

}  // namespace

Command export_command() {
  return {
      .name = "export",
      .operands = {"[PATH]"},
      .summary = "Print the persistent keys, for load to read",
      .description =
          R"(Prints `{"key", "value"}` for each persistent key at or below `PATH` (default `/`), sorted, and all from
one revision. A value that is not UTF-8 comes as `value_base64`. The first and last lines are
`{"muster_export": ...}`, by which `load` knows `PATH` and notices a file that was cut short. A key with
a TTL has its time left in `expires_in_ms`, and gets that much again when it is loaded.)",
      .example = "muster export /config > config.jsonl",
      .run = run_export};
}

}  // namespace muster::cli
