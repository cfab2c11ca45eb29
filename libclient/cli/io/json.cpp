#include "libclient/cli/io/json.h"

#include "libclient/base/path.h"
#include "libclient/cli/client.h"
#include "libclient/cli/io/streams.h"
#include "libclient/cli/io/text.h"

namespace muster::cli {

void set_value(Json& object, std::string_view bytes) {
  if (base::is_utf8(bytes)) {
    object["value"] = bytes;
  } else {
    object["value_base64"] = to_base64(bytes);
  }
}

Json author_json(const muster_author& author, Json object) {
  object.update({{"name", author.name}, {"host", author.host}, {"uid", author.uid}, {"pid", author.pid}});
  if (*author.user != '\0') object["user"] = author.user;
  if (*author.job != '\0') object["job"] = author.job;
  return object;
}

Json entry_json(const muster_entry& entry, Json object) {
  object["key"] = entry.key;
  set_value(object, view_of(entry.value));
  object["revision"] = entry.revision;
  object["ephemeral"] = entry.session != 0;
  if (entry.session != 0) object["session"] = id_text(entry.session);
  if (entry.ttl_ms != 0) object["ttl_ms"] = entry.ttl_ms;
  if (entry.expires_in_ms != 0) object["expires_in_ms"] = entry.expires_in_ms;
  object["time_ms"] = entry.time_ms;
  object["author"] = author_json(entry.author);
  return object;
}

Json key_json(const muster_entry& entry, Json object) {
  object = entry_json(entry, std::move(object));
  if (entry.version == 0) return object;
  object["created"] = entry.created;
  object["created_ms"] = entry.created_ms;
  object["version"] = entry.version;
  return object;
}

Json sum_json(std::int64_t number, std::int64_t revision, std::int64_t expires_in_ms, Json object) {
  object.update({{"number", number}, {"revision", revision}});
  if (expires_in_ms != 0) object["expires_in_ms"] = expires_in_ms;
  return object;
}

Json contender_json(const muster_contender& contender, bool with_value) {
  const muster_entry& entry = contender.entry;
  Json object{{"key", entry.key},         {"held", contender.held},         {"token", entry.revision},
              {"limit", contender.limit}, {"since_ms", contender.since_ms}, {"session", id_text(entry.session)}};
  object["shared"] = contender.shared;
  if (with_value) set_value(object, view_of(entry.value));
  return author_json(entry.author, std::move(object));
}

std::string json_text(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

void print_json(const Json& json) { print_line(json_text(json)); }

}  // namespace muster::cli
