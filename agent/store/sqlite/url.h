// From a sqlite: URL to the path of a file.
#pragma once

#include <string>
#include <string_view>

namespace muster::store {

/// Throws StoreError for the forms that mean something else to other programs, since each would become the name of a
/// new, empty database.
std::string sqlite_path(std::string_view url);

}  // namespace muster::store
