#include "agent/store/mysql/chunk.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <array>
#include <charconv>
#include <map>
#include <numeric>

#include "agent/store/common/driver.h"

namespace muster::store {
namespace {

/// An entry is these numbers in decimal, which is what SQL reads fastest. Positions count from 1, as in SQL, and the
/// detail follows the key.
enum EntryField : std::uint8_t {
  kAction,
  kEnds,
  kKind,
  kKeyAt,
  kKeySize,
  kDetailSize,
  kAuthorAt,
  kAuthorSize,
  kValueAt,
  kValueSize,
  kOwner,
  kFields,
};
using Entry = std::array<std::uint64_t, kFields>;
constexpr std::array<std::size_t, kFields> kFieldDigits{1, 1, 3, 7, 4, 7, 7, 5, 7, 7, 19};
constexpr std::size_t kEntryBytes = std::accumulate(kFieldDigits.begin(), kFieldDigits.end(), std::size_t{0});
static_assert(MysqlChunk::kMaxBytes < 10'000'000, "positions must fit their digits");

/// Writes over zeros.
void write_entry(char* text, const Entry& entry) {
  for (std::size_t field = 0; field < kFields; ++field) {
    text += kFieldDigits[field];
    char* digit = text;
    for (std::uint64_t rest = entry[field]; rest > 0; rest /= 10) *--digit = static_cast<char>('0' + rest % 10);
  }
}

Entry read_entry(std::string_view text) {
  Entry entry{};
  for (std::size_t field = 0; field < kFields; text.remove_prefix(kFieldDigits[field++])) {
    const std::string_view digits = text.substr(0, kFieldDigits[field]);
    std::from_chars(digits.data(), digits.data() + digits.size(), entry[field]);
  }
  return entry;
}

std::string_view part_of_chunk(std::string_view bytes, std::size_t at, std::size_t size) {
  if (at == 0 || at - 1 + size > bytes.size()) throw StoreError("a row of muster_log is damaged");
  return bytes.substr(at - 1, size);
}

/// Sixteen bits for each action, which kinds share if there come to be more than that.
std::int64_t mark_of(core::Kind kind, core::Action action) {
  return std::int64_t{1} << (16 * number(action) + number(kind) % 16);
}

}  // namespace

void MysqlChunk::pack(std::span<const core::Event> changes) {
  std::size_t bytes = 0;
  for (events = 0; events < std::min(changes.size(), kMaxEvents); ++events) {
    const core::Record& record = changes[events].record;
    bytes += kEntryBytes + record.bytes() + record.author()->json.size();
    if (events > 0 && bytes > kMaxBytes) break;
  }

  marks = 0;
  entries.assign(events * kEntryBytes, '0');
  values.clear();
  const auto add = [](std::string& to, std::string_view part) { return to.append(part).size() - part.size() + 1; };
  Entry entry{};
  for (std::size_t place = 0; place < events; ++place) {
    const auto& [record, batch, action, last] = changes[place];
    marks |= mark_of(record.kind(), action);
    entry[kAction] = number(action);
    entry[kEnds] = last ? 1 : 0;
    entry[kKind] = number(record.kind());
    entry[kKeyAt] = add(entries, record.key());
    entry[kKeySize] = record.key().size();
    entries += record.detail();
    entry[kDetailSize] = record.detail().size();
    if (const std::string& author = record.author()->json;
        place == 0 || author != changes[place - 1].record.author()->json) {
      entry[kAuthorAt] = add(entries, author);
      entry[kAuthorSize] = author.size();
    }
    entry[kValueAt] = add(values, record.value());
    entry[kValueSize] = record.value().size();
    entry[kOwner] = number(record.owner());
    write_entry(&entries[place * kEntryBytes], entry);
  }
}

StoredRow unpack_event(std::string_view entries, std::string_view values, std::size_t place) {
  const Entry entry = read_entry(part_of_chunk(entries, place * kEntryBytes + 1, kEntryBytes));
  return {.kind = number(entry[kKind]),
          .key = part_of_chunk(entries, entry[kKeyAt], entry[kKeySize]),
          .value = part_of_chunk(values, entry[kValueAt], entry[kValueSize]),
          .detail = part_of_chunk(entries, entry[kKeyAt] + entry[kKeySize], entry[kDetailSize]),
          .owner = number(entry[kOwner]),
          .author = part_of_chunk(entries, entry[kAuthorAt], entry[kAuthorSize]),
          .action = number(entry[kAction]),
          .last = entry[kEnds] != 0};
}

MysqlBreaks::MysqlBreaks(const std::vector<core::Dependency>& dependencies) : condition("FALSE") {
  using On = core::Dependency::On;
  // Lists for IN, which the server searches by halves. Prefixes of one size share a list.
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
    if (on == On::kOwner) {
      marks = ~std::int64_t{0};
      condition += fmt::format(" OR owner IN ({})", list);
    } else {
      marks |= mark_of(kind, core::Action::kAdd) | mark_of(kind, core::Action::kDelete);
      if (on != On::kExistence) marks |= mark_of(kind, core::Action::kUpdate);
      const std::string key = on == On::kPrefix ? fmt::format("LEFT(record_key, {})", size) : "record_key";
      condition += fmt::format(" OR (kind = {}{} AND {} IN ({}))", number(kind),
                               on == On::kExistence ? " AND action <> 1" : "", key, list);
    }
  }
}

}  // namespace muster::store
