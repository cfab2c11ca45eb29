// The JSON forms that commands share.
#pragma once

#include <muster.h>

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace muster::cli {

using Json = nlohmann::ordered_json;

/// Sets `value`, or if the bytes are not UTF-8, `value_base64`.
void set_value(Json& object, std::string_view bytes);

/// The fields of a client, after those that `object` already has.
Json author_json(const muster_author& author, Json object = Json::object());

/// The fields that a key has in an event, after those that `object` already has.
Json entry_json(const muster_entry& entry, Json object = Json::object());

/// The same for a key that was read, which also has its creation and its version unless the agent is too old.
Json key_json(const muster_entry& entry, Json object = Json::object());

/// The outcome of an add, after the fields that `object` already has.
Json sum_json(std::int64_t number, std::int64_t revision, std::int64_t expires_in_ms, Json object = Json::object());

/// A place in a lock's queue.
Json contender_json(const muster_contender& contender, bool with_value);

/// Serializes `json` on one line.
std::string json_text(const Json& json);
void print_json(const Json& json);

}  // namespace muster::cli
