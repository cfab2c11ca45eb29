// The bytes that wait to be written to one socket.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <string_view>

namespace muster::protocol {

/// A large event goes to many connections, so they can share its bytes and need not each copy them.
class Outbox {
 public:
  /// The string to append to.
  std::string& tail() { return tail_; }
  void append_shared(std::shared_ptr<const std::string> bytes);

  /// The next bytes to write. More may follow them.
  std::string_view front() const;
  void consume(std::size_t bytes);
  std::size_t size() const { return sealed_bytes_ + tail_.size() - consumed_; }
  /// About how much memory it shares with no other connection.
  std::size_t own_bytes() const { return tail_.size(); }

 private:
  std::deque<std::shared_ptr<const std::string>> sealed_;
  std::size_t sealed_bytes_ = 0;
  std::string tail_;
  std::size_t consumed_ = 0;  ///< Of the first string.
};

}  // namespace muster::protocol
