// The part of a store that knows one kind of database.
#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "agent/core/calls.h"
#include "agent/store/reactor.h"
#include "agent/store/store.h"
#include "agent/store/task.h"
#include "agent/store/trouble.h"

namespace muster::store {

inline constexpr std::chrono::seconds kCallTime{3};
inline constexpr std::chrono::seconds kHostTime{3};  ///< To connect to one host.
inline constexpr std::chrono::seconds kMigrationTime{60};

/// `perform` does what agent/core/calls.h says, or throws Trouble. The call outlives its task. Only a Join
/// comes while there is no connection.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual Task<core::Answer> perform(const core::Call& call) = 0;
  virtual void disconnect() = 0;
  virtual std::string describe() const = 0;

  /// Reads what the server sent unasked. From most servers that is only ever a goodbye.
  virtual void read_idle_input() { throw Trouble("the server closed the connection"); }
  /// Whether word of another agent's commit has come since this was last asked.
  virtual bool take_hint() { return false; }
};

// Each throws Trouble if the options can never work.
std::unique_ptr<Driver> make_postgres_driver(Reactor& reactor, const Options& options);
std::unique_ptr<Driver> make_mysql_driver(Reactor& reactor, const Options& options);
std::unique_ptr<Driver> make_sqlite_driver(Reactor& reactor, const Options& options);

/// An id or another enum as it is stored.
template <class Enum>
constexpr std::int64_t number(Enum value) {
  return static_cast<std::int64_t>(value);
}

}  // namespace muster::store
