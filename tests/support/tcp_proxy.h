// A network that misbehaves on request.
#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <string>

namespace muster::test {

/// Forwards a loopback port to another, on a thread of its own. Each change applies to all bytes that arrive after it.
class TcpProxy {
 public:
  explicit TcpProxy(int server_port);
  ~TcpProxy();

  int port() const;

  /// Closes every connection, and each new one until `restore`.
  void cut();
  /// Passes nothing on, not even a close, until `restore`; then what was held up arrives, as with TCP.
  void blackhole();
  /// Does that from within the next request that has `text` in it. Of the bytes that came along with the text, the last
  /// `withheld` do not reach the server.
  void blackhole_at(std::string text, std::size_t withheld);
  /// Lets requests out of a blackhole, while replies stay unread.
  void pass_requests();
  /// Holds bytes back for this long, in each direction.
  void delay(std::chrono::microseconds one_way);
  /// Passes on only this many bytes a second, in each direction.
  void throttle(std::size_t bytes_per_second);
  /// Lets requests through, but closes a connection in place of passing on a reply, until `restore`.
  void drop_replies();
  /// Does that once, to the reply to the next request that has these bytes in it.
  void drop_reply_to(std::string text);
  /// Ends all of the above.
  void restore();

  bool blackholed() const;
  std::size_t connections() const;  ///< Open now.
  std::size_t dropped_replies() const;
  std::size_t requests() const;  ///< How many times a client has begun to speak.

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace muster::test
