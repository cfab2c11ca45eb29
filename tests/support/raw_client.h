// The wire protocol with no library in between.
#pragma once

#include <chrono>
#include <deque>
#include <optional>
#include <string>

#include "libclient/base/limits.h"
#include "libclient/wire/envelope.h"
#include "tests/support/eventually.h"
#include "tests/support/socket.h"

namespace muster::test {

/// One blocking connection to an agent. It sends nothing by itself, not even `hello` or `ping`.
///
/// What it returns views its own memory, and lasts until it next receives. A closed connection or a passed deadline
/// gives Code::kUnavailable.
class RawClient {
 public:
  using Deadline = std::chrono::milliseconds;

  explicit RawClient(const std::string& socket_path) : socket_(connect_unix(socket_path)) {}

  /// False once the agent is known to have closed the connection, or if it never accepted it.
  bool connected() const { return static_cast<bool>(socket_); }
  int fd() const { return socket_.get(); }
  void close() { socket_ = {}; }

  bool send_bytes(std::string_view bytes) { return send_all(socket_, bytes); }

  template <class Request>
  wire::RequestId send(const Request& request) {
    std::string bytes;
    wire::write_request(bytes, ++last_id_, request);
    send_bytes(bytes);
    return last_id_;
  }

  /// Waits for a reply. Other frames are kept for later.
  template <class Reply>
  base::Result<Reply> reply(wire::RequestId id, Deadline deadline = kPatience) {
    return body_of<Reply>(receive({.id = id}, deadline));
  }

  template <class Request>
  base::Result<typename Request::Reply> call(const Request& request, Deadline deadline = kPatience) {
    return reply<typename Request::Reply>(send(request), deadline);
  }

  /// Waits for the next notification of a type. Other frames are kept for later.
  template <class Notification>
  base::Result<Notification> notification(Deadline deadline = kPatience) {
    return body_of<Notification>(receive({.method = std::string(Notification::kMethod)}, deadline));
  }

  /// The next frame of any kind.
  std::optional<wire::Envelope> next(Deadline deadline = kPatience) { return receive({}, deadline); }

 private:
  struct Label {
    wire::RequestId id = 0;
    std::string method;

    bool operator==(const Label&) const = default;
  };
  struct Frame {
    Label label;
    std::string bytes;
  };

  template <class Message>
  static base::Result<Message> body_of(const std::optional<wire::Envelope>& frame) {
    if (!frame) return base::Error{base::Code::kUnavailable, "the agent did not answer"};
    if (frame->error == nullptr) return wire::read<Message>(*frame->body);
    base::Error error;
    base::Mismatch mismatch;
    base::decode(*frame->error, error, mismatch);
    return error;
  }

  /// An empty label matches any frame.
  std::optional<wire::Envelope> receive(const Label& wanted, Deadline deadline);
  bool read_frames(std::chrono::steady_clock::time_point end);

  Descriptor socket_;
  wire::RequestId last_id_ = 0;
  base::Parser parser_{base::kMaxReplyBytes, base::kMaxReplyValues};
  std::string input_;
  std::deque<Frame> frames_;
  std::string current_;
};

}  // namespace muster::test
