// Gets and transactions. A put or a delete is a transaction of one step.
#pragma once

#include <absl/container/inlined_vector.h>

#include "agent/core/sessions/sessions.h"
#include "libclient/base/keys.h"

namespace muster::core {

struct Lookup {
  Record record;  ///< It is null if there is no such key.
  Position at;
};

struct Transaction {
  std::vector<base::Condition> conditions;
  std::vector<base::Step> then_steps;
  std::vector<base::Step> else_steps;
};

struct TransactionResult {
  struct Step {
    Record found;           ///< By a get.
    Revision revision = 0;  ///< Of a put.
    std::int64_t deleted = 0;
  };

  std::optional<Error> unmet;  ///< It describes the first condition that did not hold, if any.
  absl::InlinedVector<Step, 1> steps;
  Position at;
};

class Keys : private Common {
 public:
  Keys(const Common& common, const Sessions& sessions) : Common(common), sessions_(sessions) {}

  void get(Request<Lookup> request, std::string key, Consistency consistency);
  /// A transaction that writes nothing still waits for a round trip, so that its answer is linearizable.
  void transact(Request<TransactionResult> request, Transaction transaction);

 private:
  class TransactionOperation;

  const Sessions& sessions_;
};

}  // namespace muster::core
