// Sizes as people write them in flags, variables and configuration.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace muster::agent {

/// Reads a whole number of bytes, or a number and a unit, such as `512MiB` or `1.5G`. As in Kubernetes, a unit with an
/// `i` is a power of 1024, and one without is a power of 1000.
std::optional<std::size_t> parse_size(const std::string& text);

}  // namespace muster::agent
