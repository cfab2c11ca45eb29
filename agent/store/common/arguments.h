// The named arguments of a stored procedure.
#pragma once

#include <cstdint>
#include <deque>
#include <string_view>
#include <variant>
#include <vector>

#include "agent/core/model/store_calls.h"

namespace muster::store {

/// A name is the parameter's, less its `p_`. `add` only views names and bytes, so they must outlive the call.
struct Arguments {
  using Value = std::variant<std::int64_t, std::string_view>;

  /// Starts again with the three arguments that every call has.
  Arguments& start() {
    values.clear();
    kept.clear();
    return add("registry", registry).add("agent", caller.agent).add("epoch", caller.epoch);
  }

  Arguments& add(std::string_view name, const auto& value) {
    if constexpr (std::is_scalar_v<std::remove_cvref_t<decltype(value)>>) {
      values.emplace_back(name, static_cast<std::int64_t>(value));
    } else {
      values.emplace_back(name, std::string_view(value));
    }
    return *this;
  }

  /// Adds bytes that nothing else owns.
  Arguments& keep(std::string_view name, std::string bytes) { return add(name, kept.emplace_back(std::move(bytes))); }

  // These add the members that both servers take in the same form.
  Arguments& add(const core::Join& join) {
    add("heartbeat_count", join.heartbeat_count);
    return add("host", join.host).add("pid", join.pid).add("version", join.version);
  }
  /// Two reads are otherwise alike, so a cache in a proxy could answer the second with the reply to the first.
  Arguments& add(const core::Read& read) { return add("after", read.after).add("nonce", ++reads); }
  Arguments& add(const core::Heartbeat& heartbeat) {
    add("heartbeat_count", heartbeat.heartbeat_count).add("applied", heartbeat.applied);
    return add("after", heartbeat.after).add("only", heartbeat.only);
  }
  Arguments& add(const core::Append& append) {
    add("base", append.base.revision).add("base_batch", append.base.batch).add("batch", append.batch);
    return add("floor", append.floor).add("reservation_ms", append.reservation.count());
  }

  core::RegistryId registry{};
  core::Caller caller;
  std::int64_t reads = 0;
  std::vector<std::pair<std::string_view, Value>> values;
  std::deque<std::string> kept;
};

}  // namespace muster::store
