// A connection that speaks MessagePack-RPC: it takes frames apart, and encodes the core's answers and notices.
#pragma once

#include "agent/protocol/msgpack/answers.h"
#include "agent/protocol/msgpack/front_end.h"
#include "libclient/wire/envelope.h"

namespace muster::protocol {

class MsgpackConnection final : public Connection {
 public:
  MsgpackConnection(std::shared_ptr<ConnectionPool> pool, core::Peer peer,
                    std::shared_ptr<MsgpackFrontEnd::Buffers> buffers)
      : Connection(std::move(pool), std::move(peer)), buffers_(std::move(buffers)) {}

  /// Sends an error, or else the message that `encode` makes of the answer. That may happen later, and the message may
  /// view the answer.
  template <class Answer, class Encode>
  void reply(wire::RequestId request, base::Result<Answer>&& result, Encode encode) {
    if (!result) return fail(request, result.error());
    const std::size_t bytes = encoded_size(*result);
    send([request, answer = std::move(*result),
          encode](std::string& out) { wire::write_reply(out, request, encode(answer)); },
         bytes);
  }
  void fail(wire::RequestId request, base::Error error);

  void notify(core::Notice notice) override;

 private:
  std::size_t handle_message(std::string_view input) override;
  void write_goodbye(std::string& out, std::string_view reason) const override;
  void send_event(const core::WatchEvent& event);

  std::shared_ptr<MsgpackFrontEnd::Buffers> buffers_;
};

}  // namespace muster::protocol
