// watch and history.
#include <fmt/format.h>

#include "libclient/cli/client.h"
#include "libclient/cli/commands/watch_state.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/io/json.h"
#include "libclient/cli/io/streams.h"
#include "libclient/cli/io/text.h"
#include "libclient/cli/operators/history.h"
#include "libclient/cli/operators/words.h"

namespace muster::cli {
namespace {

Json event_json(const muster_event& event) {
  Json object = entry_json(*event.entry, {{"type", muster_event_name(event.type)}});
  if (event.value_omitted != 0) object["value"] = nullptr;
  if (*event.cause != '\0') object["cause"] = event.cause;
  if (event.by != nullptr) object["by"] = author_json(*event.by);
  return object;
}

/// What made a change, if that was not simply its author's request.
std::string cause_cell(const muster_event& event) {
  if (*event.entry->author.job != '\0') return fmt::format("job {}", event.entry->author.job);
  return *event.cause != '\0' ? cause_text(event) : "-";
}

std::string event_line(const muster_event& event, bool json) {
  if (json) return json_text(event_json(event));
  return fmt::format("{}\t{}\t{}\t{}", event.entry->revision, muster_event_name(event.type), event.entry->key,
                     without_controls(view_of(event.entry->value)));
}

std::string reset_line(const muster_event& event, const std::string& path, bool json) {
  if (json) return json_text({{"type", "reset"}, {"key", path}, {"value", ""}, {"revision", event.revision}});
  return fmt::format("{}\treset\t{}\t", event.revision, path);
}

/// Revisions start at 1, so from 0 means the same; to libmuster it would mean from now.
std::int64_t first_revision(const Arguments& arguments) {
  const auto from = arguments.number("--from", 0);
  return from ? std::max<std::int64_t>(*from, 1) : 0;
}

int run_watch(const Arguments& arguments) {
  arguments.need("--state", {"--debounce", "--run-timeout"});
  arguments.exclude("--state", {"--from", "--snapshot", "--count"});
  arguments.exclude("--snapshot", {"--from"});
  if (arguments.has("--state") == arguments.program().empty()) arguments.refuse("--state and '-- CMD' go together");
  if (arguments.has("--state")) return watch_state(arguments);

  const std::string path = arguments.key("PATH");
  const muster_options options{.flags = flag_if(arguments.has("--snapshot"), MUSTER_SNAPSHOT),
                               .from_revision = first_revision(arguments)};
  std::int64_t left = arguments.number("--count", 1).value_or(std::numeric_limits<std::int64_t>::max());
  Client client(arguments);
  client.end_with_output();
  const Watch watch(client, path, options, [&](const muster_event& event) {
    if (left == 0) return;
    if (event.type == MUSTER_EVENT_RESET) print_line(reset_line(event, path, arguments.json()));
    if (event.entry == nullptr) return;
    print_line(event_line(event, arguments.json()));
    --left;
  });
  while (left > 0) {
    client.wait();
    flush_output();
  }
  return kDone;
}

int run_history(const Arguments& arguments) {
  const std::int64_t from = first_revision(arguments);
  if (arguments.has("--locks")) return print_lock_history(arguments, from);
  Client client(arguments);
  client.require_database();
  const std::int64_t now_ms = client.database_time_ms();
  HistoryPrinter printer(arguments,
                         {"REVISION", "TIME", "AGE", "EVENT", "KEY", "NAME", "HOST", "USER", "PID", "CAUSE", "VALUE"});
  printer.read(client, {.from_revision = from}, [&](const muster_event& event) {
    if (arguments.json()) return printer.add_json(event_json(event));
    const muster_entry& entry = *event.entry;
    printer.add_row({std::to_string(entry.revision), time_text(entry.time_ms), age_text(Millis(now_ms - entry.time_ms)),
                     muster_event_name(event.type), entry.key, entry.author.name, entry.author.host,
                     user_text(entry.author), std::to_string(entry.author.pid), cause_cell(event),
                     event.value_omitted != 0 ? "(not kept)" : abridged(view_of(entry.value))});
  });
  printer.finish();
  return kDone;
}

}  // namespace

Command watch_command() {
  return {.name = "watch",
          .operands = {"PATH"},
          .wraps = true,
          .summary = "Follow the changes in a subtree",
          .description =
              R"(Prints each `add`, `update` and `delete` at or below `PATH`, once and in order, through outages. A
line has the revision, the type, the key and the value, with tabs between them. A delete has the
last value. A `reset` says that events are missing: forget what you know, and take the `snapshot`
lines that follow as the present keys.

With `--state`, it runs `CMD` instead: at the start, even if there are no keys, and after changes.
The command's standard input is the whole subtree, as one JSON array of keys in order. Runs never
overlap, and changes that come during one lead to one more. If the command fails, `muster` says so
and runs it again after 1 s, then 2 s, and so on up to a minute, or sooner after a change. A run that
lasts over 5 s is reported. A daemon that the command starts is left alone.

If the database is away at the start, `CMD` runs with the keys in the agent's memory and with
`MUSTER_CACHED=1`, and `muster` says so. It runs again when the database is back. If the agent has
not yet had a database, `muster` waits.)",
          .options = {{"--from", "REV", "Start at this revision, inclusive; exit 65 if it is no longer kept"},
                      {"--snapshot", "", "Start with the present keys, as events of type snapshot"},
                      {"--count", "N", "Exit after N events"},
                      {"--state", "", "Run CMD with the whole subtree on its standard input"},
                      {"--debounce", "D", "Run once changes pause for D, or have gone on for 10 x D (default: 100ms)"},
                      {"--run-timeout", "D", "Stop a run of CMD after D, and count it as failed (default: no limit)"}},
          .example =
              "muster watch /services --snapshot\n"
              "muster watch /services --state --debounce 1s -- jq -r '.[].value'",
          .run = run_watch};
}

Command history_command() {
  return {.name = "history",
          .operands = {"[PATH]"},
          .summary = "Show who changed what, or who held which lock",
          .description =
              R"(Prints the events at or below `PATH` (default `/`) that the agent still keeps, two hours of them by
default, oldest first. Times are in UTC. The table cuts long values short; `--json` does not.
If older events are no longer kept, it says on standard error how far back it looked.
A delete of over 4 MiB does not keep all its old values; those show as `(not kept)`, or `null`.
A delete that no client asked for has a `cause`, and after an eviction, `by`.

With `--locks`, it prints a row for each holder and waiter in the order that they left, and then for
those still there: how long it waited and held, and how that ended. A `?` is a time that is not
known, because the agent started after the grant. `--json` prints `{"key", "token", "held",
"joined_ms", "granted_ms", "ended_ms", "cause", "by", "session"}` and the client's fields, with
`null` for what has not happened or is not known.)",
          .options = {{"--from", "REV", "Start at this revision, inclusive"},
                      {"--locks", "", "Show who waited for and held locks, in place of changes to keys"}},
          .example =
              "muster history /config/mode\n"
              "muster history --locks /locks/backup",
          .run = run_history};
}

}  // namespace muster::cli
