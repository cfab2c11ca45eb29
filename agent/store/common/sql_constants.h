// The numbers that the SQL shares with the C++.
#pragma once

#include <map>
#include <string>

namespace muster::store {

/// Maps each @name@ in the SQL to the text that replaces it.
using SqlConstants = std::map<std::string, std::string>;

SqlConstants sql_constants();

}  // namespace muster::store
