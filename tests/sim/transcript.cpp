#include "tests/sim/transcript.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "agent/core/model/formats/node_record.h"
#include "libclient/wire/envelope.h"
#include "libclient/wire/types.h"

namespace muster::sim {
namespace {

using Type = base::Value::Type;

/// These speak for themselves.
constexpr auto kUnlabelled = std::to_array<std::string_view>({"entry", "type", "leader", "code", "error"});

bool is_among(std::span<const std::string_view> names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

bool is_default(const base::Value& value) {
  if (value.type == Type::kBool || value.type == Type::kInteger) return value.integer == 0;
  return value.size == 0;
}

std::string shorten(std::string_view text) {
  constexpr std::size_t kShownBytes = 100;
  return text.size() <= kShownBytes ? std::string(text) : fmt::format("<{} bytes>", text.size());
}

void add_word(std::string& words, const std::string& word) {
  if (!words.empty() && !word.empty()) words += ' ';
  words += word;
}

std::string render_map(const base::Value& map, std::span<const std::string_view> hidden) {
  const base::Result<wire::Entry> entry = wire::read<wire::Entry>(map);
  const bool is_entry = entry && !entry->key.empty() && entry->revision != 0;
  std::string words = is_entry ? fmt::format("{}={}@{}", entry->key, shorten(entry->value), entry->revision) : "";
  const base::Value* key = map.first();
  for (std::uint32_t pair = 0; pair < map.size; ++pair, key = key->next()->next()) {
    const std::string_view name = key->text();
    const base::Value& field = *key->next();
    if (is_default(field) || is_among(hidden, name)) continue;
    if (is_entry && (name == "key" || name == "value" || name == "revision")) continue;
    if (field.type == Type::kBool) {
      add_word(words, std::string(name));
    } else {
      const std::string label = is_among(kUnlabelled, name) ? "" : name == "revision" ? "at " : std::string(name) + '=';
      add_word(words, label + render(field, hidden));
    }
  }
  return words;
}

}  // namespace

std::string render(const base::Value& value, std::span<const std::string_view> hidden) {
  if (value.type == Type::kMap) return render_map(value, hidden);
  if (value.type == Type::kBytes) return shorten(value.text());
  if (value.type == Type::kNil) return "nil";
  if (value.type != Type::kArray) return std::to_string(value.integer);
  std::string text = "[";
  const base::Value* item = value.first();
  for (std::uint32_t index = 0; index < value.size; ++index, item = item->next()) {
    text += (index == 0 ? "" : ", ") + render(*item, hidden);
  }
  return text + ']';
}

std::string render(const core::Event& event) {
  constexpr auto kActions = std::to_array<std::string_view>({"add", "update", "delete"});
  const core::Record& record = event.record;
  const std::string value = record.kind() == core::Kind::kNode
                                ? fmt::format("(node of {})", core::node_state(record).children)
                                : shorten(record.value());
  return fmt::format("{} {}={}{}@{} by {}", kActions.at(static_cast<std::size_t>(event.action)), record.key(), value,
                     record.detail(), record.revision(), record.author()->name);
}

std::string render(const core::Call& call) {
  constexpr auto kCalls =
      std::to_array<std::string_view>({"join", "read", "heartbeat", "spool", "append", "scan", "compact"});
  static_assert(kCalls.size() == std::variant_size_v<core::CallBody>);
  const std::string_view name = kCalls.at(call.what.index());
  if (const auto* append = std::get_if<core::Append>(&call.what)) {
    return fmt::format("{} {}", name, append->spooled + append->changes.size());
  }
  return std::string(name);
}

std::string render(const core::Answer& answer) {
  constexpr auto kOutcomes =
      std::to_array<std::string_view>({"done", "committed", "conflict", "busy", "fenced", "no space"});
  if (const auto* result = std::get_if<core::AppendResult>(&answer)) {
    return std::string(kOutcomes.at(static_cast<std::size_t>(result->outcome)));
  }
  if (const auto* result = std::get_if<core::HeartbeatResult>(&answer); result != nullptr && result->fenced)
    return "fenced";
  return std::holds_alternative<core::Failure>(answer) ? "failed" : "done";
}

}  // namespace muster::sim
