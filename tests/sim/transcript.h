// Messages and store calls as short lines of text, for tests to compare and for people to read.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "agent/core/model/store_calls.h"
#include "libclient/base/msgpack.h"

namespace muster::sim {

/// Leaves out the `hidden` fields, and those that are 0, false or empty. An entry reads `key=value@revision`, and a
/// message's own revision reads `at N`.
std::string render(const base::Value& value, std::span<const std::string_view> hidden = {});

std::string render(const core::Event& event);
std::string render(const core::Call& call);
std::string render(const core::Answer& answer);

}  // namespace muster::sim
