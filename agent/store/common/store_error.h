// How a call gives up.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace muster::store {

/// Whatever goes wrong with a database ends the whole call and the connection, so it is thrown, and becomes a
/// core::Failure in one place. It never leaves agent/store. Its message has no secret in it.
class StoreError : public std::runtime_error {
 public:
  enum class Cause {
    kTransient,
    kLasting,   ///< Trying again at once would only add to the trouble, as with a full disk or too many connections.
    kSettings,  ///< Fatal, unless the same settings have worked before, in which case it is lasting.
    kFatal,
  };

  explicit StoreError(const std::string& message, Cause cause = Cause::kTransient)
      : runtime_error(message), cause_(cause) {}

  Cause cause() const { return cause_; }

 private:
  Cause cause_;
};

/// An error that the operator must mend in the agent's settings, with advice on how.
inline StoreError settings_error(std::string message, std::string_view advice = "") {
  return StoreError(message.append(advice), StoreError::Cause::kSettings);
}

}  // namespace muster::store
