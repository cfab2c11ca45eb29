// put, add, get, exists and del.
#include <absl/strings/numbers.h>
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

/// The conditions and the TTL that the options put on a write to `key`, which must outlive them.
class WriteOptions {
 public:
  WriteOptions(const Arguments& arguments, const std::string& key)
      : lock_(arguments.key("--if-lock")), ttl_(arguments.positive_duration("--ttl").value_or(Millis(0))) {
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
  WriteOptions(const WriteOptions&) = delete;

  muster_options options(unsigned flags = 0) const {
    return {.flags = flags, .conditions = all_.data(), .condition_count = all_.size(), .ttl_ms = ttl_.count()};
  }

 private:
  std::string lock_;
  Millis ttl_;
  std::vector<muster_condition> all_;
};

int run_put(const Arguments& arguments) {
  const std::string key = arguments.key("KEY");
  const WriteOptions write(arguments, key);
  const std::string value =
      arguments.has("VALUE") ? *arguments.text("VALUE") : read_input("the value", base::kMaxValueBytes);
  const muster_options options = write.options();
  const Reply reply = Client(arguments).ask(muster_put, key.c_str(), bytes_of(value), &options);
  if (arguments.json()) print_json({{"revision", reply->revision}});
  return kDone;
}

int run_add(const Arguments& arguments) {
  arguments.need("--ttl", {"--renew"});
  const std::string key = arguments.key("KEY");
  const std::string given = arguments.text("N").value_or("1");
  std::int64_t amount = 0;
  if (!absl::SimpleAtoi(given, &amount)) {
    arguments.refuse(fmt::format("{} is not a whole number of 64 bits", base::quote(given)));
  }
  const WriteOptions write(arguments, key);
  const muster_options options = write.options(flag_if(arguments.has("--renew"), MUSTER_RENEW));
  const Reply reply = Client(arguments).ask(muster_add, key.c_str(), amount, &options);
  print_line(arguments.json() ? json_text(sum_json(reply->number, reply->revision, reply->expires_in_ms))
                              : std::to_string(reply->number));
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
  const WriteOptions write(arguments, key);
  const muster_options options = write.options(flag_if(arguments.has("--recursive"), MUSTER_RECURSIVE) |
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
nothing is written and the exit status is 1. `--json` prints `{"revision"}`.

With `--ttl`, the key outlives this command and is deleted after `D`: never sooner, and usually
within a second. Each put starts the time again, and one without `--ttl` makes the key permanent.)",
      .options = {{"--ttl", "D", "Delete the key after D"},
                  {"--if-absent", "", "Only if the key does not exist"},
                  kIfRevisionOption,
                  kIfLockOption,
                  kTokenOption},
      .example =
          "muster put /config/mode live\nmuster put /config/motd --if-absent < motd.txt\n"
          "muster put /silence/db-1 deploying --ttl 10m",
      .run = run_put};
}

Command add_command() {
  return {.name = "add",
          .operands = {"KEY", "[N]"},
          .summary = "Add to a counter, and print the sum",
          .description =
              R"(Adds `N` (default 1), which may be negative, to the whole number in `KEY`, all at once. A missing key
counts as 0. A value that is not a whole number, or a sum that passes 64 bits, is refused with the
exit status 65. `--json` prints `{"number", "revision"}`, and `expires_in_ms` if the key has a TTL.

An add leaves a key's TTL running, and `--ttl` only gives one to a key that has none. So the count
starts afresh `D` after the first add, which makes a rate limiter with a fixed window. With
`--renew`, it starts afresh only when nobody has added for `D`.)",
          .options = {{"--ttl", "D", "Delete the key after D, unless it has a TTL already"},
                      {"--renew", "", "Start the TTL again even if it has one"},
                      kIfRevisionOption,
                      kIfLockOption,
                      kTokenOption},
          .example =
              "muster add /builds/number\n"
              "[ \"$(muster add /rate/alice --ttl 1m)\" -le 100 ] || echo 'over the limit'",
          .run = run_add};
}

Command get_command() {
  return {
      .name = "get",
      .operands = {"KEY"},
      .summary = "Print a key's value",
      .description = R"(Prints the exact bytes, and adds a newline only on a terminal. Exits 1 if there is no such key.
For a key with a TTL, `--json` has `ttl_ms` and the time left, `expires_in_ms`.)",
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
