// A hash map with string keys that can be searched by std::string_view.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>
#include <string_view>

namespace muster::core {

/// Some builds of Abseil have a string_view of their own, which its default hash would need.
struct TextHash {
  using is_transparent = void;
  std::size_t operator()(std::string_view text) const { return std::hash<std::string_view>{}(text); }
};

template <class Value>
using TextMap = absl::flat_hash_map<std::string, Value, TextHash, std::equal_to<>>;

}  // namespace muster::core
