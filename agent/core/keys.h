// Gets, puts, deletes and transactions.
#pragma once

#include "agent/core/lock_table.h"
#include "agent/core/sessions.h"
#include "libclient/wire/key_messages.h"

namespace muster::core {

/// A put or a delete is a transaction of one step, with a shorter reply.
class Keys {
 public:
  Keys(Context& context, Router& router, Pipeline& pipeline, const Sessions& sessions, const LockTable& locks);

 private:
  class Transaction;
  enum class Form { kPut, kDelete, kTxn };

  void get(Request request, wire::Get message);
  void put(Request request, wire::Put message);
  void erase(Request request, wire::Delete message);
  void txn(Request request, wire::Txn message);

  void submit(Request request, wire::Txn message, Form form);
  std::optional<Error> check(const Peer& peer, wire::Txn& message) const;
  std::optional<Error> check(const Peer& peer, base::Step& step) const;

  Context& context_;
  Pipeline& pipeline_;
  const Sessions& sessions_;
  const LockTable& locks_;
};

}  // namespace muster::core
