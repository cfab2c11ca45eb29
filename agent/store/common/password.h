// Passwords that are kept outside the URL.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "agent/store/store.h"

namespace muster::store {

inline constexpr std::chrono::seconds kPasswordCommandTime{10};

/// The password file's content or the password command's output, without a byte order mark or line endings
/// around it; nothing if the options name neither. It blocks, and throws StoreError.
std::optional<std::string> fetch_password(const Options& options);

}  // namespace muster::store
