#include "tests/support/raw_client.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <stdexcept>

namespace muster::test {

std::optional<wire::Envelope> RawClient::receive(const Label& wanted, Deadline deadline) {
  const auto end = std::chrono::steady_clock::now() + deadline;
  std::ptrdiff_t searched = 0;
  do {
    const auto found = std::find_if(frames_.begin() + searched, frames_.end(),
                                    [&](const Frame& frame) { return wanted == Label{} || frame.label == wanted; });
    if (found != frames_.end()) {
      current_ = std::move(found->bytes);
      frames_.erase(found);
      return wire::open_envelope(*parser_.parse(current_).value);
    }
    searched = std::ssize(frames_);
  } while (read_frames(end));
  return std::nullopt;
}

bool RawClient::read_frames(std::chrono::steady_clock::time_point end) {
  if (!socket_) return false;
  const auto left = std::max(std::chrono::ceil<Deadline>(end - std::chrono::steady_clock::now()), Deadline(0));
  pollfd readable{.fd = fd(), .events = POLLIN};
  const int ready = poll(&readable, 1, static_cast<int>(left.count()));
  if (ready <= 0) return ready < 0 && errno == EINTR;

  std::array<char, 64 * base::kKiB> buffer;
  const ssize_t size = read(fd(), buffer.data(), buffer.size());
  if (size <= 0) {
    close();
    return false;
  }
  input_.append(buffer.data(), size);

  std::string_view rest = input_;
  while (!rest.empty()) {
    const base::Parser::Parsed parsed = parser_.parse(rest);
    if (parsed.state == base::Parser::State::kIncomplete) break;
    const auto frame = parsed.value != nullptr ? wire::open_envelope(*parsed.value) : std::nullopt;
    if (!frame) throw std::runtime_error("the agent sent a malformed frame: " + parsed.problem);
    frames_.push_back({{frame->id, std::string(frame->method)}, std::string(rest.substr(0, parsed.size))});
    rest.remove_prefix(parsed.size);
  }
  input_.erase(0, input_.size() - rest.size());
  return true;
}

}  // namespace muster::test
