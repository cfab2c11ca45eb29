// How one part of the core hears of what happens in a part below it.
#pragma once

#include <functional>
#include <memory>
#include <vector>

namespace muster::core {

/// The callback is called for as long as its subscription lives. Either that or the signal may be destroyed first.
using Subscription = std::shared_ptr<const void>;
using Subscriptions = std::vector<Subscription>;

/// Parts subscribe when they are constructed, and are called in that order.
template <class... Arguments>
class Signal {
 public:
  using Callback = std::function<void(Arguments...)>;

  [[nodiscard]] Subscription subscribe(Callback callback) const {
    auto owned = std::make_shared<const Callback>(std::move(callback));
    subscribers_.push_back({owned, owned.get()});
    return owned;
  }

  void emit(Arguments... arguments) {
    for (const auto& [subscription, callback] : subscribers_) {
      if (!subscription.expired()) (*callback)(arguments...);
    }
  }

 private:
  mutable std::vector<std::pair<std::weak_ptr<const void>, const Callback*>> subscribers_;
};

}  // namespace muster::core
