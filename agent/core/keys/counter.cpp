#include "agent/core/keys/counter.h"

#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include "libclient/base/path.h"

namespace muster::core {

Result<std::int64_t> sum_of(const Record& key, std::int64_t amount) {
  if (!key) return amount;
  // This allows spaces around the number, such as the line ending that `echo` leaves.
  std::int64_t number = 0;
  if (!absl::SimpleAtoi({key.value().data(), key.value().size()}, &number)) {
    return Error{Code::kInvalid,
                 fmt::format("cannot add to the key {}, whose value {} is not a whole number of 64 bits",
                             base::quote(key.key()), base::quote(key.value()))};
  }
  std::int64_t sum = 0;
  if (__builtin_add_overflow(number, amount, &sum)) {
    return Error{Code::kLimit, fmt::format("adding {} to the key {}, which is at {}, would pass the limit of 64 bits",
                                           amount, base::quote(key.key()), number)};
  }
  return sum;
}

}  // namespace muster::core
