// Gets and transactions. A put, an add or a delete is a transaction of one step.
#pragma once

#include <absl/container/inlined_vector.h>

#include "agent/core/keys/expiry_table.h"
#include "agent/core/sessions/sessions.h"
#include "libclient/base/keys.h"

namespace muster::core {

struct Lookup {
  Record record;  ///< It is null if there is no such key.
  Position at;
  std::int64_t expires_in_ms = 0;
};

struct Transaction {
  std::vector<base::Condition> conditions;
  std::vector<base::Step> then_steps;
  std::vector<base::Step> else_steps;
};

struct TransactionResult {
  struct Step {
    Record found;           ///< By a get.
    Revision revision = 0;  ///< Of a put or an add.
    std::int64_t deleted = 0;
    std::int64_t number = 0;         ///< After an add.
    std::int64_t expires_in_ms = 0;  ///< After a get or an add.
  };

  std::optional<Error> unmet;  ///< It describes the first condition that did not hold, if any.
  absl::InlinedVector<Step, 1> steps;
  Position at;
};

class Keys : private Common {
 public:
  Keys(const Common& common, const Sessions& sessions, const ExpiryTable& expiries)
      : Common(common), sessions_(sessions), expiries_(expiries) {}

  void get(Request<Lookup> request, std::string key, Consistency consistency);
  /// A transaction that writes nothing still waits for a round trip, so that its answer is linearizable.
  void transact(Request<TransactionResult> request, Transaction transaction);

 private:
  class TransactionOperation;

  const Sessions& sessions_;
  const ExpiryTable& expiries_;
};

}  // namespace muster::core
