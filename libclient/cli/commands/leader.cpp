#include <fmt/format.h>

#include "libclient/base/path.h"
#include "libclient/cli/client.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/io/json.h"
#include "libclient/cli/io/streams.h"
#include "libclient/cli/io/text.h"

namespace muster::cli {
namespace {

Json leader_json(const std::string& key, const muster_contender* leader) {
  if (leader == nullptr) return {{"key", key}, {"value", nullptr}, {"token", nullptr}};
  return contender_json(*leader, true);
}

[[noreturn]] void follow_leader(Client& client, const std::string& key, bool json) {
  client.end_with_output();
  const auto show = [&](const muster_event& event) {
    if (json) return print_json(leader_json(key, event.leader));
    print_line(event.leader != nullptr ? without_controls(view_of(event.leader->entry.value)) : "");
  };
  const Watch watch(client, key, {}, show, muster_follow);
  for (;;) {
    client.wait();
    flush_output();
  }
}

int run_leader(const Arguments& arguments) {
  const std::string key = arguments.key("KEY");
  Client client(arguments);
  if (arguments.has("--follow")) follow_leader(client, key, arguments.json());
  const Reply reply = client.find(muster_leader, key.c_str(), nullptr);
  if (!reply) throw Failure(kNo, fmt::format("nobody leads {}; --follow waits for a leader", base::quote(key)));
  if (arguments.json()) {
    print_json(leader_json(key, reply->leader));
  } else {
    const std::string_view value = view_of(reply->leader->entry.value);
    print_line(output_is_terminal() ? without_controls(value) : value);
  }
  return kDone;
}

}  // namespace

Command leader_command() {
  return {
      .name = "leader",
      .operands = {"KEY"},
      .summary = "Print the leader's value",
      .description = R"(Exits 1 if nobody leads. `--json` prints the leader as `muster locks` does, with its `value`.

With `--follow`, it prints a line now and after each change, through outages. While nobody leads,
the line is empty, or in JSON, `value` and `token` are null.)",
      .options = {{"--follow", "", "Go on printing each new leader", 'f'}},
      .example = "muster leader /leaders/scheduler --follow",
      .run = run_leader};
}

}  // namespace muster::cli
