#include "libclient/cli/jobs/error_tail.h"

#include <fcntl.h>
#include <poll.h>

#include <array>
#include <climits>
#include <cstdio>

#include "libclient/base/path.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/io/text.h"

namespace muster::cli {
namespace {

/// A failure's whole message has 1 KiB.
constexpr std::size_t kShownTailBytes = 800;
/// A pipe holds this many pieces of PIPE_BUF bytes, unless the command has enlarged it.
constexpr int kPiecesInAPipe = 16;
constexpr int kPiecesInTheLargestPipe = 256;

}  // namespace

ErrorTail::ErrorTail() {
  std::array<int, 2> ends{};
  must(pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  read_end_ = Descriptor(ends[0]);
  write_end_ = Descriptor(ends[1]);
  must(fcntl(read_end_.get(), F_SETFL, O_NONBLOCK), "make a pipe");
}

int ErrorTail::relay() {
  for (int piece = 0; piece < kPiecesInAPipe; ++piece) {
    pollfd room{STDERR_FILENO, POLLOUT};
    if (poll(&room, 1, 0) != 1) return -1;
    if (!pass_on_some()) break;
  }
  return read_end_.get();
}

std::string ErrorTail::finish() {
  for (int piece = 0; piece < kPiecesInTheLargestPipe && pass_on_some(); ++piece) continue;
  std::string text = without_controls(tail_.substr(0, tail_.find_last_not_of(" \t\r\n") + 1));
  if (text.size() <= kShownTailBytes) return text;
  return "..." + text.substr(base::clip(text, text.size() - kShownTailBytes).size());
}

/// Says whether there was anything.
bool ErrorTail::pass_on_some() {
  std::array<char, PIPE_BUF> piece;
  const ssize_t size = read(read_end_.get(), piece.data(), piece.size());
  if (size <= 0) return false;
  std::fwrite(piece.data(), 1, size, stderr);
  tail_.append(piece.data(), size);
  tail_.erase(0, tail_.size() - std::min(tail_.size(), piece.size()));
  return true;
}

}  // namespace muster::cli
