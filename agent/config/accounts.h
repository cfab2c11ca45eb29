// The system's users and groups.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace muster::agent {

// Each takes a name or a number.
std::optional<uid_t> find_user(const std::string& text);
std::optional<gid_t> find_group(const std::string& text);

std::string home_directory();

}  // namespace muster::agent
