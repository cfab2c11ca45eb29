#include "agent/store/mysql/key_range.h"

#include <algorithm>

namespace muster::store {
namespace {

/// Cutting keys keeps their order, though it makes some equal.
std::string_view cut_for_range(std::string_view key) {
  constexpr std::size_t kMaxBytes = 127;
  return key.substr(0, kMaxBytes);
}

}  // namespace

std::string key_range_of(std::span<const core::Event> changes) {
  if (changes.empty()) return "";
  const auto key_of = [](const core::Event& change) { return cut_for_range(change.record.key()); };
  const auto [least, greatest] = std::ranges::minmax_element(changes, {}, key_of);
  std::string range(1, static_cast<char>(key_of(*least).size()));
  range += key_of(*least);
  if (key_of(*greatest) != key_of(*least)) range += key_of(*greatest);
  return range;
}

bool range_may_cover(std::string_view range, const core::Dependency& interest) {
  if (range.empty()) return true;
  const std::string_view least = range.substr(1, static_cast<unsigned char>(range[0]));
  const std::string_view rest = range.substr(1 + least.size());
  const std::string_view greatest = rest.empty() ? least : rest;
  const std::string_view key = cut_for_range(interest.key);
  if (interest.on != core::Dependency::On::kRecord && least.starts_with(key)) return true;
  return least <= key && key <= greatest;
}

}  // namespace muster::store
