#include "agent/core/model/formats/node_record.h"

#include <fmt/format.h>

#include "libclient/base/msgpack.h"
#include "libclient/base/path.h"

namespace muster::core {

bool in_tree(const Record& marker, std::string_view key) {
  for (std::string_view roots = marker ? marker.value() : ""; roots.find('\n') != std::string_view::npos;) {
    const std::string_view root = roots.substr(0, roots.find('\n'));
    if (base::within(key, root)) return true;
    roots.remove_prefix(root.size() + 1);
  }
  return false;
}

Record with_tree(const Record& marker, std::string_view root, AuthorPtr author) {
  const std::string roots = fmt::format("{}{}\n", marker ? marker.value() : "", root);
  return Record({.kind = Kind::kMarker, .key = kTreesKey, .value = roots, .author = std::move(author)});
}

Record make_node_record(std::string_view key, const NodeState& state, AuthorPtr author) {
  constexpr std::size_t kUsualBytes = 128;
  std::string value;
  value.reserve(kUsualBytes);
  base::Writer writer(value);
  base::encode(writer, state);
  return Record({.kind = Kind::kNode, .key = key, .value = value, .author = std::move(author)});
}

NodeState node_state(const Record& record) {
  if (!record) return {};
  // Reads of nodes come this way, so the parser's memory is used again.
  thread_local base::Parser parser(base::kMaxRequestBytes, base::kMaxRequestValues);
  const base::Value* value = parser.parse(record.value()).value;
  NodeState state;
  base::Mismatch mismatch;
  if (value != nullptr && base::decode(*value, state, mismatch)) return state;
  return {.acl = {{.permissions = 0, .scheme = "world", .id = "anyone"}}};
}

}  // namespace muster::core
