// Totals that cannot drift, because each contribution is taken back by a destructor.
#pragma once

#include <cstddef>
#include <utility>

namespace muster::core {

/// Adds to a total for as long as it lives.
class ScopedCount {
 public:
  ScopedCount() = default;
  explicit ScopedCount(std::size_t& total, std::size_t amount = 1) : total_(&total), amount_(amount) {
    total += amount;
  }
  ScopedCount(ScopedCount&& other) noexcept : total_(other.total_), amount_(other.amount_) { other.total_ = nullptr; }
  ScopedCount& operator=(ScopedCount other) noexcept {
    std::swap(total_, other.total_);
    std::swap(amount_, other.amount_);
    return *this;
  }
  ~ScopedCount() {
    if (total_ != nullptr) *total_ -= amount_;
  }

 private:
  std::size_t* total_ = nullptr;
  std::size_t amount_ = 0;
};

}  // namespace muster::core
