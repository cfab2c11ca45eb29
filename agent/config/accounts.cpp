#include "agent/config/accounts.h"

#include <absl/strings/numbers.h>
#include <grp.h>
#include <pwd.h>
#include <uv.h>

#include <array>
#include <climits>

namespace muster::agent {

std::optional<uid_t> find_user(const std::string& text) {
  if (uid_t number = 0; absl::SimpleAtoi(text, &number)) return number;
  const passwd* user = ::getpwnam(text.c_str());
  return user != nullptr ? std::optional(user->pw_uid) : std::nullopt;
}

std::optional<gid_t> find_group(const std::string& text) {
  if (gid_t number = 0; absl::SimpleAtoi(text, &number)) return number;
  const group* found = ::getgrnam(text.c_str());
  return found != nullptr ? std::optional(found->gr_gid) : std::nullopt;
}

std::string home_directory() {
  std::array<char, PATH_MAX> path{};
  std::size_t size = path.size();
  return uv_os_homedir(path.data(), &size) == 0 ? path.data() : ".";
}

}  // namespace muster::agent
