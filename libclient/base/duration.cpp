#include "libclient/base/duration.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "libclient/base/path.h"

namespace muster::base {

Result<std::chrono::milliseconds> parse_duration(std::string_view text) {
  using namespace std::chrono;
  using Unit = std::pair<std::string_view, milliseconds>;
  constexpr auto kUnits = std::to_array<Unit>({{"", 1s}, {"ms", 1ms}, {"s", 1s}, {"m", 1min}, {"h", 1h}, {"d", 24h}});
  constexpr milliseconds kLongest = days(3650);

  const std::string_view number = text.substr(0, text.find_first_not_of("0123456789."));
  const auto* const unit = std::ranges::find(kUnits, text.substr(number.size()), &Unit::first);
  double count = 0;
  const auto [end, error] = std::from_chars(number.begin(), number.end(), count, std::chars_format::fixed);
  if (error != std::errc() || end != number.end() || unit == kUnits.end()) {
    return Error{Code::kInvalid, quote(text) + " is not a duration; write it like 500ms, 10s, 5m, 2h or 1d"};
  }
  const duration<double, std::milli> length = count * unit->second;
  if (length > kLongest) return Error{Code::kInvalid, "the duration " + quote(text) + " is over the limit of 3650d"};
  return std::max(round<milliseconds>(length), count > 0 ? 1ms : 0ms);
}

}  // namespace muster::base
