#include "agent/core/nodes/node.h"

#include <utf8/unchecked.h>

#include "agent/core/model/formats/key_record.h"
#include "libclient/base/path.h"

namespace muster::core {

std::optional<std::string_view> Node::data() const {
  if (!key) return "";
  if (key.value().empty() && key_detail(key).null) return std::nullopt;
  return key.value();
}

Stat Node::stat() const {
  Stat stat{.cversion = static_cast<std::int32_t>(2 * state.creates - state.children),
            .aversion = state.acl_version,
            .num_children = state.children};
  if (state.implied) {
    stat.czxid = record.lineage().created;
    stat.ctime = record.lineage().created_ms;
    // Its key may have been deleted at any of the record's changes, and a watch that is set again must not miss that.
    stat.mzxid = record.revision();
    stat.mtime = record.time_ms();
  }
  if (key) {
    const KeyDetail detail = key_detail(key);
    if (!state.implied) {
      stat.czxid = key.lineage().created - detail.created_step;
      stat.ctime = key.lineage().created_ms;
    }
    stat.mzxid = key.revision() - detail.step;
    stat.mtime = key.time_ms();
    stat.version = version_after(key.lineage().version);
    stat.ephemeral_owner = key.owner();
    stat.data_length = static_cast<std::int32_t>(key.value().size());
  }
  if (state.creates == 0) {
    stat.pzxid = stat.czxid;
  } else if (state.pzxid != 0) {
    stat.pzxid = state.pzxid;
  } else {
    // A record that was never committed was amended by a later step of the multi that wrote the key.
    stat.pzxid = record.committed() ? record.revision() - state.step : stat.mzxid;
  }
  // An implied node dates from its own event, which can be later in its transaction than the first.
  stat.pzxid = std::max(stat.pzxid, stat.czxid);
  return stat;
}

bool is_node_path(std::string_view path) {
  if (!base::is_normal(path)) return false;
  // Java sees a character beyond 16 bits as two surrogates, and ZooKeeper refuses those too.
  for (auto at = path.begin(); at != path.end();) {
    const std::uint32_t character = utf8::unchecked::next(at);
    if ((character >= 0xd800 && character <= 0xf8ff) || character >= 0xfff0) return false;
  }
  return true;
}

std::string NodeRoot::key_of(std::string_view path) const {
  if (path.empty() || path == "/") return key_;
  if (!path.starts_with('/')) return {};
  return key_ == "/" ? std::string(path) : std::string(key_).append(path);
}

std::string_view NodeRoot::path_of(std::string_view key) const {
  if (key == key_) return "/";
  return key_ == "/" ? key : key.substr(key_.size());
}

}  // namespace muster::core
