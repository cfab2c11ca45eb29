// The message behind muster_last_error.
#pragma once

#include <array>
#include <string_view>

#include "libclient/src/runtime/results.h"

namespace muster::client {

/// It has a fixed size, so that running out of memory can be reported too.
inline thread_local std::array<char, 1024> last_error;

/// Sets this thread's last error, and returns `status`.
inline muster_status fail(muster_status status, std::string_view message) noexcept {
  last_error[message.copy(last_error.data(), last_error.size() - 1)] = '\0';
  return status;
}

inline muster_status fail(const base::Error& error) noexcept { return fail(status_of(error.code), error.message); }

}  // namespace muster::client
