// The socket to the agent, an alarm clock, and one descriptor that is readable when either needs attention.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "libclient/base/clock.h"
#include "libclient/base/descriptor.h"
#include "libclient/src/session/time.h"

namespace muster::client {

inline Time boot_time() { return muster::boot_time<Time>(); }

/// Only the two waits block. They change no state, and so need no lock.
///
/// A forked child closes the descriptors of every Transport, because a socket left open there would keep the session
/// alive after its process has died.
class Transport {
 public:
  /// Throws std::system_error if the process is out of descriptors.
  explicit Transport(bool with_signal);
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  ~Transport();

  /// It is -1 in a forked child.
  int fd() const { return epoll_.get(); }
  int socket() const { return socket_.get(); }

  /// Gives 0, or the errno.
  int connect(const std::string& path);
  /// Closes this descriptor alone, and does not shut the socket down: a supervisor may hold a duplicate.
  void close();

  /// What has arrived, valid until the next read; nothing once the agent has closed the connection.
  std::optional<std::string_view> read();
  /// Gives how many bytes the socket took.
  std::size_t write(std::string_view bytes);
  /// Whether the last write stopped at a full socket.
  bool full() const { return full_; }

  /// Chooses whether input makes fd() readable. So does room in a full socket.
  void listen(bool for_input);
  Time alarm() const { return alarm_; }
  void set_alarm(Time at);

  /// A further descriptor, which is readable while the signal is raised. It is -1 unless it was asked for.
  int signal_fd() const { return signal_.get(); }
  void set_signal(bool raised);

  /// Waits until fd() is readable.
  void wait() const;
  /// Waits on a socket itself, which may be -1.
  static void wait_on(int socket, bool for_room, milliseconds longest);

 private:
  struct All;
  static All& all();

  static constexpr std::size_t kReadBytes = 64 * std::size_t{1024};

  void close_descriptors() {
    for (Descriptor* descriptor : {&epoll_, &timer_, &socket_, &signal_}) *descriptor = {};
  }

  Descriptor epoll_;
  Descriptor timer_;
  Descriptor socket_;
  Descriptor signal_;
  bool signal_raised_ = false;
  std::uint32_t events_ = 0;
  bool full_ = false;
  Time alarm_ = kNever;
  std::unique_ptr<char[]> buffer_ = std::make_unique_for_overwrite<char[]>(kReadBytes);
};

}  // namespace muster::client
