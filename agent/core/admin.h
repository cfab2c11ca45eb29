// What operators ask: status, sessions, agents, and eviction.
#pragma once

#include "agent/core/link.h"
#include "agent/core/router.h"
#include "agent/core/session_table.h"
#include "libclient/wire/admin_messages.h"

namespace muster::core {

class Admin {
 public:
  Admin(Context& context, Router& router, Pipeline& pipeline, Link& link, const SessionTable& table,
        const std::size_t& clients);

  /// It views this object and the settings.
  wire::StatusReply status() const;

 private:
  void report_status(Request request, wire::Status message);
  void sessions(Request request, wire::Sessions message);
  void agents(Request request, wire::Agents message);
  void evict(Request request, wire::Evict message);
  bool admit(Request& request) const;
  bool may_evict(Draft& draft, const Peer& peer, SessionId session) const;

  Context& context_;
  Pipeline& pipeline_;
  Link& link_;
  const SessionTable& table_;
  const std::size_t& clients_;
};

}  // namespace muster::core
