// ls and tree.
#include <fmt/format.h>

#include <map>

#include "libclient/base/path.h"
#include "libclient/cli/client.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/io/json.h"
#include "libclient/cli/io/streams.h"
#include "libclient/cli/io/table.h"
#include "libclient/cli/io/text.h"

namespace muster::cli {
namespace {

constexpr Option kCachedListOption{"--cached", "", "List from the agent's memory: it may lag, but needs no database"};

void list_path(const Arguments& arguments, unsigned flags, const std::function<void(const muster_result&)>& on_page) {
  const std::string path = arguments.key("PATH");
  std::size_t count = 0;
  Client(arguments).list(path, flags | flag_if(arguments.has("--cached"), MUSTER_CACHED),
                         [&](const muster_result& page) {
                           count += page.count;
                           on_page(page);
                         });
  if (count == 0 && !arguments.json()) report(fmt::format("there are no keys below {}", base::quote(path)));
}

int list_keys(const Arguments& arguments) {
  list_path(arguments, flag_if(!arguments.json(), MUSTER_KEYS_ONLY), [&](const muster_result& page) {
    for (const muster_entry& entry : std::span(page.entries, page.count)) {
      print_line(arguments.json() ? json_text(key_json(entry)) : entry.key);
    }
  });
  return kDone;
}

int list_as_table(const Arguments& arguments) {
  Table table(
      {"KEY", "VERSION", "CREATED", "CREATED AT", "REVISION", "WRITTEN AT", "NAME", "HOST", "EXPIRES IN", "VALUE"});
  list_path(arguments, 0, [&](const muster_result& page) {
    for (const muster_entry& entry : std::span(page.entries, page.count)) {
      const auto if_known = [&](const std::string& cell) { return entry.version != 0 ? cell : "-"; };
      table.add({entry.key, if_known(std::to_string(entry.version)), if_known(std::to_string(entry.created)),
                 if_known(time_text(entry.created_ms)), std::to_string(entry.revision), time_text(entry.time_ms),
                 entry.author.name, entry.author.host,
                 entry.expires_in_ms != 0 ? age_text(Millis(entry.expires_in_ms)) : "-",
                 abridged(view_of(entry.value))});
    }
    if (page.count > 0) table.print();
  });
  return kDone;
}

int run_ls(const Arguments& arguments) {
  if (arguments.has("--long") && !arguments.json()) return list_as_table(arguments);
  if (arguments.has("--recursive") || arguments.has("--long")) return list_keys(arguments);
  const std::string path = arguments.key("PATH");
  const std::string prefix = path == "/" ? path : path + '/';
  list_path(arguments, MUSTER_CHILDREN, [&](const muster_result& page) {
    for (const char* name : std::span(page.children, page.count)) {
      print_line(arguments.json() ? json_text({{"name", name}, {"key", prefix + name}}) : name);
    }
  });
  return kDone;
}

/// A listing is in byte order, which can put "a-b" between "a" and "a/b", so a tree is built before it is drawn.
/// A key has at most 512 segments, and that bounds the recursion.
struct TreeNode {
  std::string detail;
  std::map<std::string, TreeNode> children;

  TreeNode& descend(std::string_view path) {
    if (path.starts_with('/')) path.remove_prefix(1);
    if (path.empty()) return *this;
    const std::string_view name = path.substr(0, path.find('/'));
    return children[std::string(name)].descend(path.substr(name.size()));
  }

  void draw_children(const std::string& indent) const {
    std::size_t left = children.size();
    for (const auto& [name, child] : children) {
      const bool last = --left == 0;
      print_line(fmt::format("{}{}{}{}", indent, last ? "└── " : "├── ", name, child.detail));
      child.draw_children(indent + (last ? "    " : "│   "));
    }
  }
};

std::string lifetime_note(const muster_entry& entry) {
  if (entry.session != 0) return fmt::format("  (ephemeral, {} on {})", entry.author.name, entry.author.host);
  return entry.expires_in_ms != 0 ? fmt::format("  (expires in {})", age_text(Millis(entry.expires_in_ms))) : "";
}

int run_tree(const Arguments& arguments) {
  if (arguments.json()) return list_keys(arguments);
  const std::string path = arguments.key("PATH");
  TreeNode root;
  list_path(arguments, 0, [&](const muster_result& page) {
    for (const muster_entry& entry : std::span(page.entries, page.count)) {
      root.descend(entry.key + path.size()).detail =
          without_controls(fmt::format(" = {}{}", abridged(view_of(entry.value)), lifetime_note(entry)));
    }
  });
  print_line(path + root.detail);
  root.draw_children("");
  return kDone;
}

}  // namespace

Command ls_command() {
  return {.name = "ls",
          .operands = {"[PATH]"},
          .summary = "List the names below a path",
          .description =
              R"(Prints the names one level below `PATH` (default `/`), sorted, once each, and all from one revision.
`--json` prints `{"name", "key"}` for each, or with `-r` or `-l`, each key with its value.

The table of `-l` shows each key's version, the revision and time at which it was created, the
revision, time and author of its last write, the time that its TTL has left, and the start of its
value. Times are in UTC.)",
          .options = {{"--recursive", "", "Print every full key in the subtree instead", 'r'},
                      {"--long", "", "Print a table of every key in the subtree instead", 'l'},
                      kCachedListOption},
          .example = "muster ls /services\nmuster ls -l /config\nmuster ls -r /services --json | jq -r .value",
          .run = run_ls};
}

Command tree_command() {
  return {.name = "tree",
          .operands = {"[PATH]"},
          .summary = "Draw a subtree with its values",
          .description =
              "Long values are cut short, ephemeral keys name their owner, and keys with a TTL show the time left.\n"
              "`--json` is as for `ls -r`.",
          .options = {kCachedListOption},
          .example = "muster tree /services",
          .run = run_tree};
}

}  // namespace muster::cli
