// put, get, exists and del.
#include <fmt/format.h>

#include "libclient/base/limits.h"
#include "libclient/base/path.h"
#include "libclient/cli/client.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/io/json.h"
#include "libclient/cli/io/streams.h"

namespace muster::cli {
namespace {

constexpr Option kCachedOption{"--cached", "", "Answer from the agent's memory: it may lag, but needs no database"};
constexpr Option kIfRevisionOption{"--if-revision", "N", "Only if the key was last written at revision N (0: absent)"};
constexpr Option kIfLockOption{"--if-lock", "LOCK", "Only while LOCK is held with the token in --token"};
constexpr Option kTokenOption{"--token", "T", "The fencing token for --if-lock"};

/// The conditions that the options put on a write to `key`, which must outlive them.
class WriteConditions {
 public:
  WriteConditions(const Arguments& arguments, const std::string& key) : lock_(arguments.key("--if-lock")) {
    arguments.need("--token", {"--if-lock"});
    arguments.need("--if-lock", {"--token"});
    arguments.exclude("--if-absent", {"--if-revision"});
    if (arguments.has("--if-absent")) all_.push_back({MUSTER_IF_ABSENT, key.c_str()});
    if (const auto revision = arguments.number("--if-revision", 0)) {
      all_.push_back({.test = MUSTER_IF_REVISION, .key = key.c_str(), .revision = *revision});
    }
    if (const auto token = arguments.number("--token", 0)) {
      all_.push_back({.test = MUSTER_IF_LOCK, .key = lock_.c_str(), .token = *token});
    }
  }
  WriteConditions(const WriteConditions&) = delete;

  muster_options options(unsigned flags = 0) const {
    return {.flags = flags, .conditions = all_.data(), .condition_count = all_.size()};
  }

 private:
  std::string lock_;
  std::vector<muster_condition> all_;
};

int run_put(const Arguments& arguments) {
  const std::string key = arguments.key("KEY");
  const WriteConditions conditions(arguments, key);
  const std::string value =
      arguments.has("VALUE") ? *arguments.text("VALUE") : read_input("the value", base::kMaxValueBytes);
  const muster_options options = conditions.options();
  const Reply reply = Client(arguments).ask(muster_put, key.c_str(), bytes_of(value), &options);
  if (arguments.json()) print_json({{"revision", reply->revision}});
  return kDone;
}

int run_get(const Arguments& arguments) {
  const std::string key = arguments.key("KEY");
  const muster_options options{.flags = flag_if(arguments.has("--cached"), MUSTER_CACHED)};
  const Reply reply = Client(arguments).find(muster_get, key.c_str(), &options);
  if (!reply) throw Failure(kNo, fmt::format("there is no key {}; 'muster ls' shows what there is", base::quote(key)));
  if (arguments.json()) {
    print_json(key_json(*reply->entry));
  } else {
    const std::string_view value = view_of(reply->entry->value);
    print(value);
    if (!value.ends_with('\n') && output_is_terminal()) print("\n");
  }
  return kDone;
}

int run_exists(const Arguments& arguments) {
  const std::string key = arguments.key("KEY");
  const muster_options options{.flags = MUSTER_KEYS_ONLY | flag_if(arguments.has("--cached"), MUSTER_CACHED)};
  const bool exists = Client(arguments).find(muster_get, key.c_str(), &options) != nullptr;
  if (arguments.json()) print_json({{"key", key}, {"exists", exists}});
  return exists ? kDone : kNo;
}

int run_del(const Arguments& arguments) {
  const std::string key = arguments.key("KEY");
  if (key == "/" && !arguments.has("--all")) arguments.refuse("deleting the root needs --all");
  const WriteConditions conditions(arguments, key);
  const muster_options options = conditions.options(flag_if(arguments.has("--recursive"), MUSTER_RECURSIVE) |
                                                    flag_if(arguments.has("--all"), MUSTER_ALL));
  const Reply reply = Client(arguments).ask(muster_delete, key.c_str(), &options);
  if (arguments.json()) print_json({{"deleted", reply->deleted}, {"revision", reply->revision}});
  if (reply->deleted == 0 && !arguments.json()) {
    report(fmt::format("nothing was deleted: there is no key {}{}", base::quote(key),
                       arguments.has("--recursive") ? ", nor any below it" : "; -r deletes the keys below it too"));
  }
  return kDone;
}

}  // namespace

Command put_command() {
  return {
      .name = "put",
      .operands = {"KEY", "[VALUE]"},
      .summary = "Write a key",
      .description = R"(With no `VALUE`, the value is all of standard input, up to 1 MiB. If a condition does not hold,
nothing is written and the exit status is 1. `--json` prints `{"revision"}`.)",
      .options = {{"--if-absent", "", "Only if the key does not exist"},
                  kIfRevisionOption,
                  kIfLockOption,
                  kTokenOption},
      .example = "muster put /config/mode live\nmuster put /config/motd --if-absent < motd.txt",
      .run = run_put};
}

Command get_command() {
  return {
      .name = "get",
      .operands = {"KEY"},
      .summary = "Print a key's value",
      .description = "Prints the exact bytes, and adds a newline only on a terminal. Exits 1 if there is no such key.",
      .options = {kCachedOption},
      .example = "muster get /config/mode",
      .run = run_get};
}

Command exists_command() {
  return {.name = "exists",
          .operands = {"KEY"},
          .summary = "Test whether a key exists",
          .description = R"(Exits 0 if it does and 1 if not. `--json` prints `{"key", "exists"}`.)",
          .options = {kCachedOption},
          .example = "if muster exists /config/mode; then echo configured; fi",
          .run = run_exists};
}

Command del_command() {
  return {.name = "del",
          .operands = {"KEY"},
          .summary = "Delete a key or a subtree",
          .description = R"(Deleting a missing key succeeds, with a note on standard error. `--json` prints
`{"deleted", "revision"}` instead.)",
          .options = {{"--recursive", "", "Also delete every key below it, all at once", 'r'},
                      {"--all", "", "Allow KEY to be the root"},
                      kIfRevisionOption,
                      kIfLockOption,
                      kTokenOption},
          .example = "muster del -r /config",
          .run = run_del};
}

}  // namespace muster::cli
