#include "agent/config/size.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <string_view>

namespace muster::agent {

std::optional<std::size_t> parse_size(const std::string& text) {
  const std::size_t unit_at = std::min(text.find_first_not_of("0123456789.+ "), text.size());
  const std::string number = text.substr(0, unit_at);
  std::string unit = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text.substr(unit_at)));
  if (unit.ends_with('b')) unit.pop_back();
  if (unit.empty()) {
    std::size_t bytes = 0;
    return absl::SimpleAtoi(number, &bytes) ? std::optional(bytes) : std::nullopt;
  }

  const std::size_t prefix = std::string_view("kmgt").find(unit.front());
  const bool binary = unit.substr(1) == "i";
  double count = 0;
  if (prefix == std::string_view::npos || (unit.size() > 1 && !binary) || !absl::SimpleAtod(number, &count)) {
    return std::nullopt;
  }
  const double bytes = std::round(count * std::pow(binary ? 1024 : 1000, prefix + 1));
  if (bytes >= static_cast<double>(std::numeric_limits<std::size_t>::max())) return std::nullopt;
  return static_cast<std::size_t>(bytes);
}

}  // namespace muster::agent
