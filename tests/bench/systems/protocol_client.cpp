// Muster through its socket, as a client in another language would use it.
#include <unistd.h>

#include <array>
#include <unordered_map>

#include "libclient/wire/envelope.h"
#include "libclient/wire/key_messages.h"
#include "libclient/wire/session_messages.h"
#include "tests/bench/systems/muster.h"

namespace muster::bench {
namespace {

class ProtocolClient final : public Client {
 public:
  ProtocolClient(Driver& driver, const std::string& socket, ClientOptions /*options*/)
      : driver_(driver), socket_(test::connect_unix(socket)) {
    test::require(static_cast<bool>(socket_), "connect to " + socket);
    driver.on_readable(socket_.get(), [this] { receive(); });
    // The session outlasts any workload, so it needs no pings.
    static const Done kIgnore = [](std::string_view) {};
    request(wire::Hello{.name = "bench", .session_timeout_ms = base::kMaxSessionTimeout.count()}, kIgnore);
  }

  void send(Op op, const std::string& key, std::string_view value, const Done& done) override {
    if (op == Op::kPut || op == Op::kPutEphemeral) {
      request(wire::Put{.key = key, .value = std::string(value), .ephemeral = op == Op::kPutEphemeral}, done);
    } else if (op == Op::kGet || op == Op::kCachedGet) {
      request(wire::Get{.key = key, .cached = op == Op::kCachedGet}, done);
    } else {
      driver_.fail("the raw client has no locks");
    }
  }

  void watch(const std::string& /*key*/, const Done& /*on_value*/, const Done& /*ready*/) override {
    driver_.fail("the raw client has no watches");
  }

 private:
  template <class Request>
  void request(const Request& message, const Done& done) {
    if (output_.empty()) driver_.defer([this] { flush(); });
    wire::write_request(output_, ++last_id_, message);
    waiting_.emplace(last_id_, &done);
  }

  void flush() {
    if (!test::send_all(socket_, output_)) driver_.fail("the agent closed the connection");
    output_.clear();
  }

  void receive() {
    std::array<char, 64 * base::kKiB> buffer;
    const ssize_t size = read(socket_.get(), buffer.data(), buffer.size());
    if (size <= 0) return driver_.fail("the agent closed the connection");
    std::string_view rest = input_.append(buffer.data(), size);
    while (!rest.empty()) {
      const base::Parser::Parsed parsed = parser_.parse(rest);
      if (parsed.state == base::Parser::State::kIncomplete) break;
      const auto frame = parsed.value != nullptr ? wire::open_envelope(*parsed.value) : std::nullopt;
      if (!frame) return driver_.fail("the agent sent a malformed frame");
      if (frame->kind == wire::Envelope::Kind::kReply) answer(*frame);
      rest.remove_prefix(parsed.size);
    }
    input_.erase(0, input_.size() - rest.size());
  }

  void answer(const wire::Envelope& frame) {
    if (frame.error != nullptr) {
      base::Error error;
      base::Mismatch mismatch;
      base::decode(*frame.error, error, mismatch);
      return driver_.fail(error.message);
    }
    // Any other reply reads as that of a get which found nothing.
    const auto reply = wire::read<wire::GetReply>(*frame.body);
    const auto waiter = waiting_.extract(frame.id);
    if (!reply || !waiter) return driver_.fail("the agent sent a reply that fits no request");
    driver_.deliver(*waiter.mapped(), reply->entry ? reply->entry->value : std::string_view());
  }

  Driver& driver_;
  Descriptor socket_;
  wire::RequestId last_id_ = 0;
  std::unordered_map<wire::RequestId, const Done*> waiting_;
  base::Parser parser_{base::kMaxReplyBytes, base::kMaxReplyValues};
  std::string input_;
  std::string output_;
};

}  // namespace

std::unique_ptr<Driver> protocol_driver(Driver::Addresses sockets) {
  return std::make_unique<DriverOf<ProtocolClient>>(std::move(sockets));
}

}  // namespace muster::bench
