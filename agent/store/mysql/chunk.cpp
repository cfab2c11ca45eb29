#include "agent/store/mysql/chunk.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <array>
#include <charconv>
#include <functional>
#include <map>
#include <numeric>

#include "agent/store/common/driver.h"
#include "agent/store/mysql/key_range.h"

namespace muster::store {
namespace {

/// The numbers of an entry, in the order of kMysqlEntry.
using Entry = std::array<std::uint64_t, kMysqlEntry.size()>;
constexpr std::size_t kEntryBytes = std::transform_reduce(kMysqlEntry.begin(), kMysqlEntry.end(), std::size_t{0},
                                                          std::plus(), std::mem_fn(&HeaderField::width));
static_assert(MysqlChunk::kMaxBytes < 10'000'000, "positions must fit their digits");

/// The text must already be filled with zeros.
void write_entry(char* text, const Entry& entry) {
  for (std::size_t field = 0; field < entry.size(); ++field) {
    text += kMysqlEntry[field].width;
    char* digit = text;
    for (std::uint64_t rest = entry[field]; rest > 0; rest /= 10) *--digit = static_cast<char>('0' + rest % 10);
  }
}

Entry read_entry(std::string_view text) {
  Entry entry{};
  for (std::size_t field = 0; field < entry.size(); text.remove_prefix(kMysqlEntry[field++].width)) {
    const std::string_view digits = text.substr(0, kMysqlEntry[field].width);
    std::from_chars(digits.data(), digits.data() + digits.size(), entry[field]);
  }
  return entry;
}

std::string_view part_of_chunk(std::string_view bytes, std::size_t at, std::size_t size) {
  if (at == 0 || at - 1 + size > bytes.size()) throw StoreError("a row of muster_log is damaged");
  return bytes.substr(at - 1, size);
}

std::int64_t event_bit(core::Kind kind, core::Action action) {
  return std::int64_t{1} << (MysqlChunk::kKindBits * number(action) + number(kind) % MysqlChunk::kKindBits);
}

}  // namespace

void MysqlChunk::pack(std::span<const core::Event> changes) {
  std::size_t bytes = 0;
  for (events = 0; events < std::min(changes.size(), kMaxEvents); ++events) {
    const core::Record& record = changes[events].record;
    bytes += kEntryBytes + record.bytes() + record.author()->json.size();
    if (events > 0 && bytes > kMaxBytes) break;
  }

  event_mask = 0;
  key_range = key_range_of(changes.first(events));
  entries.assign(events * kEntryBytes, '0');
  values.clear();
  const auto add = [](std::string& to, std::string_view part) { return to.append(part).size() - part.size() + 1; };
  std::string_view author;
  std::size_t author_at = 0;
  for (std::size_t place = 0; place < events; ++place) {
    const auto& [record, batch, action, last, deleted] = changes[place];
    event_mask |= event_bit(record.kind(), action);
    const std::size_t key_at = add(entries, record.key());
    entries += record.detail();
    if (place == 0 || author != record.author()->json) {
      author = record.author()->json;
      author_at = add(entries, author);
    }
    write_entry(&entries[place * kEntryBytes],
                {static_cast<std::uint64_t>(action), last ? 1U : 0U, static_cast<std::uint64_t>(record.kind()), key_at,
                 record.key().size(), record.detail().size(), author_at, author.size(), add(values, record.value()),
                 record.value().size(), static_cast<std::uint64_t>(record.owner())});
  }
}

std::size_t MysqlChunk::stored_bytes() const {
  constexpr std::size_t kRowBytes = 96;
  constexpr std::size_t kInnodbPageBytes = 16'384;
  // A string of over half a page gets whole pages of its own.
  const auto space_of = [](const std::string& text) {
    return text.size() < kInnodbPageBytes / 2 ? text.size() : (text.size() / kInnodbPageBytes + 1) * kInnodbPageBytes;
  };
  return kRowBytes + key_range.size() + space_of(entries) + space_of(values);
}

StoredRow unpack_event(std::string_view entries, std::string_view values, std::size_t place) {
  const auto [action, last, kind, key_at, key_size, detail_size, author_at, author_size, value_at, value_size, owner] =
      read_entry(part_of_chunk(entries, place * kEntryBytes + 1, kEntryBytes));
  return {.kind = number(kind),
          .key = part_of_chunk(entries, key_at, key_size),
          .value = part_of_chunk(values, value_at, value_size),
          .detail = part_of_chunk(entries, key_at + key_size, detail_size),
          .owner = number(owner),
          .author = part_of_chunk(entries, author_at, author_size),
          .action = number(action),
          .last = last != 0};
}

std::int64_t breaking_mask(core::Dependency::On on, core::Kind kind) {
  if (on == core::Dependency::On::kOwner) return ~std::int64_t{0};
  const std::int64_t existence = event_bit(kind, core::Action::kAdd) | event_bit(kind, core::Action::kDelete);
  return on == core::Dependency::On::kExistence ? existence : existence | event_bit(kind, core::Action::kUpdate);
}

MysqlBreaks::MysqlBreaks(const std::vector<core::Dependency>& dependencies) : condition("FALSE") {
  using On = core::Dependency::On;
  // These are lists for IN, in which the server does a binary search. Prefixes of one size share a list.
  std::map<std::tuple<On, core::Kind, std::size_t>, std::string> lists;
  for (const auto& [on, kind, key, owner] : dependencies) {
    std::string& list = lists[{on, kind, on == On::kPrefix ? key.size() : 0}];
    if (!list.empty()) list += ',';
    if (on == On::kOwner) {
      list += std::to_string(number(owner));
    } else {
      list.append("X'").append(absl::BytesToHexString(key)).append("'");
    }
  }
  for (const auto& [group, list] : lists) {
    const auto [on, kind, size] = group;
    event_mask |= breaking_mask(on, kind);
    if (on == On::kOwner) {
      condition += fmt::format(" OR owner IN ({})", list);
    } else {
      const std::string key = on == On::kPrefix ? fmt::format("LEFT(record_key, {})", size) : "record_key";
      condition += fmt::format(
          " OR (kind = {}{} AND {} IN ({}))", number(kind),
          on == On::kExistence ? fmt::format(" AND action <> {}", number(core::Action::kUpdate)) : "", key, list);
    }
  }
}

}  // namespace muster::store
