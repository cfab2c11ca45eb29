// Turns the connections' bytes into requests, within limits that keep one client from costing the others.
#pragma once

#include <absl/container/btree_map.h>

#include <memory>
#include <optional>
#include <vector>

#include "agent/core/agent.h"
#include "agent/core/router.h"

namespace muster::core {

class Gateway {
 public:
  Gateway(Context& context, const Router& router, const Pipeline& pipeline)
      : context_(context), router_(router), pipeline_(pipeline) {}

  void observe(ConnectionObserver& observer) { observers_.push_back(&observer); }
  const std::size_t& clients() const { return clients_; }

  ConnectionId accept(Peer peer);
  void receive(ConnectionId id, std::string_view bytes);
  void sent(ConnectionId id, std::size_t bytes);
  void closed(ConnectionId id, bool by_client);
  std::vector<ConnectionId> take_touched();
  Traffic traffic(ConnectionId id);

  /// Takes no more requests from the connection, and says goodbye once those that it has taken are answered.
  void dismiss(Connection& connection, std::string reason);
  void dismiss_all(const std::string& reason);

 private:
  struct Line {
    explicit Line(Timers& timers) : patience(timers), next_scans(timers) {}

    std::shared_ptr<Connection> connection;
    std::string input;  ///< What has come and is not yet taken.
    Share input_share;
    Instant input_since;  ///< When a message was last complete.
    Share counted;
    std::optional<std::string> farewell;  ///< The reason for a goodbye that is still to be said.
    bool abandoned = false;               ///< A dismissed client took too long.
    Timer patience;
    Timer next_scans;
  };

  void take_input(Line& line, std::string_view bytes);
  void dispatch(Line& line, const base::Value& message, std::size_t bytes);
  std::optional<Error> refusal(const Connection& connection, std::string_view method, std::size_t bytes) const;
  void renew_scans(Line& line);
  void shed_input();
  void make_room_for_replies();
  void leave(Connection& connection);

  Context& context_;
  const Router& router_;
  const Pipeline& pipeline_;
  std::vector<ConnectionObserver*> observers_;
  base::Parser parser_{base::kMaxRequestBytes, base::kMaxRequestValues};
  std::size_t clients_ = 0;
  std::size_t input_bytes_ = 0;
  bool short_of_room_ = false;
  Timer room_{context_.timers};
  std::vector<ConnectionId> touched_;
  absl::btree_map<ConnectionId, std::unique_ptr<Line>> lines_;
  std::uint64_t last_id_ = 0;
};

}  // namespace muster::core
