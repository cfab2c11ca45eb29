// Reads and writes against a model: K2, K3 and K4. They are all of persistent keys under kKeyRoot.
#pragma once

#include <deque>
#include <optional>

#include "libclient/wire/key_messages.h"
#include "tests/sim/world.h"

namespace muster::sim {

inline constexpr std::string_view kKeyRoot = "/k";

class KeyChecks final : public Check {
 public:
  struct Operation {
    ClientProcess* client = nullptr;
    std::size_t number = 0;
    Instant deadline;
    /// The earliest moment that it may see: the database's latest, or for a cached read, its client's.
    const Moment* floor = nullptr;
    int connections_lost = 0;
    wire::Txn write;  ///< Empty for a read. No two that are open at once may make the same changes.
    const Moment* before = nullptr;
    const Moment* after = nullptr;  ///< Set when it has committed.
    bool answered = false;
    bool may_land = true;
  };

  explicit KeyChecks(World& world) : world_(world) { world.add(*this); }

  Operation& begin_read(ClientProcess& client, Instant deadline, bool cached);
  Operation& begin_write(ClientProcess& client, Instant deadline, wire::Txn write);

  void failed(Operation& operation, const base::Error& error);
  void got(Operation& read, std::string_view key, const wire::GetReply& reply);
  void listed(Operation& read, std::string_view path, const wire::Page& page);
  void wrote(Operation& write, const wire::TxnReply& reply);

  void committed(const Moment& before, const Moment& after) override;
  std::string outstanding() const override;

 private:
  /// Checks that the operation may have happened at `position`.
  const Moment& place(Operation& operation, base::Position position);
  bool may_be_unknown(const Operation& write) const;
  bool condition_could_fail(const Operation& write) const;

  World& world_;
  std::deque<Operation> operations_;
};

}  // namespace muster::sim
