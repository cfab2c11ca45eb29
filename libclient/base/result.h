// Expected failures, as values.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include "libclient/base/fields.h"

namespace muster::base {

enum class Code {
  kInternal,  ///< Also stands for a code from a later release.
  kNotFound,
  kCondition,
  kBusy,
  kCancelled,
  kInvalid,
  kLimit,
  kHistoryGone,
  kOwnership,
  kDenied,
  kUnavailable,
  kUnknownOutcome,
  kSessionEnded,
  kUnsupported,
};

constexpr auto names(Code /*tag*/) {
  return std::to_array<std::string_view>({"internal", "not_found", "condition", "busy", "cancelled", "invalid", "limit",
                                          "history_gone", "ownership", "denied", "unavailable", "unknown_outcome",
                                          "session_ended", "unsupported"});
}

struct Error {
  Code code = Code::kInternal;
  std::string message;

  MUSTER_FIELDS(code, message);
};

/// A value, or the reason that there is none.
template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : state_(std::move(value)) {}
  Result(Error error) : state_(std::move(error)) {}

  explicit operator bool() const { return state_.index() == 0; }
  T& operator*() { return std::get<0>(state_); }
  const T& operator*() const { return std::get<0>(state_); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }
  const Error& error() const { return std::get<1>(state_); }

 private:
  std::variant<T, Error> state_;
};

}  // namespace muster::base
