// The rule for the path of an agent's socket, which the agent and the library share.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "libclient/base/result.h"

namespace muster::base {

inline constexpr std::size_t kMaxSocketPathBytes = 107;

/// Refuses a path that is too long, and text that is a legal file name but was surely meant as something else, such as
/// a network address. A leading "./" makes such text a path.
[[nodiscard]] std::optional<Error> check_socket_path(std::string_view path);

}  // namespace muster::base
