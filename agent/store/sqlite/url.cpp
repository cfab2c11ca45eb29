#include "agent/store/sqlite/url.h"

#include "agent/store/common/store_error.h"

namespace muster::store {

std::string sqlite_path(std::string_view url) {
  std::string_view path = url.substr(url.find(':') + 1);
  // To SQLAlchemy sqlite:///x.db is a relative path, and to most other programs an absolute one.
  const bool ambiguous = path.starts_with("///") && path.find('/', 3) == std::string_view::npos;
  if (path.starts_with("///") && !ambiguous) {
    path.remove_prefix(path.find("////") == 0 ? 3 : 2);
  } else if (path.starts_with("//")) {
    throw StoreError("write sqlite:muster.db for a relative path, or sqlite:/var/lib/muster.db for an absolute one");
  }
  if (path.empty() || path.ends_with('/') || path.ends_with(":memory:") || path.starts_with("file:")) {
    throw StoreError("sqlite: must be followed by the path of a file");
  }
  if (path.find_first_of("?;") != std::string_view::npos) {
    throw StoreError("sqlite: takes a path and no parameters; remove them, from the ? or ; on");
  }
  if (path.starts_with('~') || path.starts_with('$')) {
    throw StoreError("the path has a ~ or $ that no shell expanded; write it in full");
  }
  return std::string(path);
}

}  // namespace muster::store
