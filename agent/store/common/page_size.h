// How large a page the link to the database can carry.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "agent/core/model/store_calls.h"

namespace muster::store {

/// An agent makes one call at a time, so its heartbeat waits behind a page. This keeps pages to about half a second.
class PageSize {
 public:
  std::int64_t bytes() const { return bytes_; }

  /// Takes note that a call brought this many bytes in this time. A small reply says nothing about the link.
  void adjust(std::size_t received, std::chrono::steady_clock::duration took) {
    if (received < kLeastBytes / 2) return;
    const double fitting = static_cast<double>(received) * (kTarget / took);
    if (took < kTarget && fitting < static_cast<double>(bytes_)) return;
    bytes_ = static_cast<std::int64_t>(std::clamp<double>(fitting, kLeastBytes, core::kPageBytes));
  }

 private:
  static constexpr std::chrono::duration<double> kTarget{0.5};
  static constexpr std::int64_t kLeastBytes = std::int64_t{16} << 10U;

  std::int64_t bytes_ = std::int64_t{1} << 20U;
};

}  // namespace muster::store
