#include "agent/app/zookeeper_source.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <deque>

#include "agent/io/tcp_address.h"
#include "agent/protocol/zookeeper/messages.h"
#include "libclient/base/path.h"

namespace muster::agent {
namespace {

namespace zk = protocol::zookeeper;
using base::Code, base::Error, core::NodeError;

constexpr std::chrono::seconds kSourceTimeout{30};
/// This many nodes are asked for at once, so that a distant server costs few round trips.
constexpr std::size_t kNodesInFlight = 200;

/// A blocking session. It is busy for all of its life, so it needs no pings. Every failure is thrown as an Error.
class SourceSession {
 public:
  explicit SourceSession(const io::TcpAddress& address) {
    base::Result<Descriptor> socket = io::connect_to(address, kSourceTimeout);
    if (!socket) throw socket.error();
    socket_ = std::move(*socket);
    const auto timeout_ms = static_cast<std::int32_t>(base::to_ms(kSourceTimeout));
    zk::Writer(output_).frame(
        zk::ConnectRequest{.timeout_ms = timeout_ms, .password = std::string(zk::kPasswordBytes, 0)});
    if (next_frame().take<zk::ConnectResponse>().timeout_ms <= 0) throw Error{Code::kUnavailable, "it gave no session"};
  }

  void ask(zk::Opcode opcode, const auto&... body) {
    const zk::Xid xid = opcode == zk::Opcode::kAuth ? zk::kAuthXid : ++last_xid_;
    zk::Writer(output_).frame(zk::RequestHeader{xid, opcode}, body...);
  }

  /// Waits for the next reply, and reads its body unless it is an error.
  NodeError answer(auto&... body) {
    zk::Reader in = next_frame();
    const auto header = in.take<zk::ReplyHeader>();
    if (header.error == NodeError::kNone) (in.read(body), ...);
    if (!in.ok()) throw Error{Code::kUnavailable, "its answer cannot be read"};
    zxid_ = std::max(zxid_, header.zxid);
    return header.error;
  }

  base::Revision zxid() const { return zxid_; }

 private:
  zk::Reader next_frame() {
    for (std::size_t sent = 0; sent < output_.size();) {
      sent += check(::send(socket_.get(), output_.data() + sent, output_.size() - sent, MSG_NOSIGNAL));
    }
    output_.clear();
    const std::size_t size = *zk::frame_size(take(zk::kSizeBytes));
    if (size > base::kMaxReplyBytes) throw Error{Code::kUnavailable, "it does not speak ZooKeeper's protocol"};
    return zk::Reader(take(size));
  }

  std::string_view take(std::size_t size) {
    input_.resize(size);
    for (std::size_t got = 0; got < size;) got += check(::recv(socket_.get(), input_.data() + got, size - got, 0));
    return input_;
  }

  static std::size_t check(ssize_t size) {
    if (size > 0) return size;
    if (size < 0 && errno == EAGAIN) throw Error{Code::kUnavailable, "it did not answer within 30 s"};
    throw Error{Code::kUnavailable, size == 0 ? "it closed the connection" : std::strerror(errno)};
  }

  Descriptor socket_;
  std::string output_;
  std::string input_;
  zk::Xid last_xid_ = 0;
  base::Revision zxid_ = 0;
};

class TreeReader {
 public:
  TreeReader(SourceSession& session, std::string chroot) : session_(session), chroot_(std::move(chroot)) {}

  SourceTree read() && {
    session_.ask(zk::Opcode::kSync, zk::PathOnly{"/"});
    session_.answer();
    const base::Revision first_zxid = session_.zxid();
    while (!waiting_.empty()) {
      const std::size_t count = std::min(waiting_.size(), kNodesInFlight);
      for (std::size_t index = 0; index < count; ++index) ask_for(waiting_[index]);
      for (std::size_t index = 0; index < count; ++index, waiting_.pop_front()) receive(waiting_.front());
    }
    if (tree_.nodes.empty()) throw Error{Code::kInvalid, "it has no node " + base::quote(chroot_.key())};
    tree_.changed = session_.zxid() != first_zxid;
    return std::move(tree_);
  }

 private:
  void ask_for(const std::string& path) {
    const std::string there = chroot_.key_of(path);
    session_.ask(zk::Opcode::kGetData, zk::PathAndWatch{there});
    session_.ask(zk::Opcode::kGetAcl, zk::PathOnly{there});
    session_.ask(zk::Opcode::kGetChildren2, zk::PathAndWatch{there});
  }

  void receive(const std::string& path) {
    core::ImportedNode node{.path = path};
    core::Stat later;
    std::vector<std::string> children;
    const std::array errors{session_.answer(node.data, node.stat), session_.answer(node.acl, later),
                            session_.answer(children, later)};
    if (std::ranges::count(errors, NodeError::kNoNode) > 0) return;
    if (errors[0] == NodeError::kNone && node.stat.ephemeral_owner != base::SessionId{}) {
      ++tree_.ephemerals;
      return;
    }
    // ZooKeeper hides the hashes in an ACL from a client that may not change it.
    const auto is_hidden = [](const core::AclEntry& entry) {
      return entry.scheme == "digest" && entry.id.ends_with(":x");
    };
    if (std::ranges::count(errors, NodeError::kNoAuth) > 0 || std::ranges::any_of(node.acl, is_hidden)) {
      throw Error{Code::kDenied, fmt::format("the ACL of {} keeps it from being copied; set ZOOKEEPER_LOGINS to "
                                             "USER:PASSWORD of a user who may read and administer it",
                                             base::quote(path))};
    }
    for (const NodeError error : errors) {
      if (error == NodeError::kNone) continue;
      throw Error{Code::kUnavailable,
                  fmt::format("it gave error {} for {}", static_cast<int>(error), base::quote(path))};
    }
    // The count of creates must cover every child that is copied.
    node.stat.cversion = later.cversion;
    node.stat.num_children = later.num_children;
    for (const std::string& name : children) {
      const std::string child = core::prefix_below(path) + name;
      if (!core::is_system_path(chroot_.key_of(child))) waiting_.push_back(child);
    }
    tree_.nodes.push_back(std::move(node));
  }

  SourceSession& session_;
  core::NodeRoot chroot_;
  std::deque<std::string> waiting_{"/"};
  SourceTree tree_;
};

base::Result<SourceTree> read_server(const io::TcpAddress& address, const std::string& chroot,
                                     const std::vector<std::string>& logins) try {
  SourceSession session(address);
  for (const std::string& login : logins) {
    session.ask(zk::Opcode::kAuth, zk::AuthRequest{.scheme = "digest", .secret = login});
    if (session.answer() != NodeError::kNone) throw Error{Code::kDenied, "it refused a login"};
  }
  SourceTree tree = TreeReader(session, chroot).read();
  session.ask(zk::Opcode::kCloseSession);
  session.answer();
  return tree;
} catch (const Error& error) {
  return Error{error.code, fmt::format("cannot read ZooKeeper at {}:{}: {}", base::quote(address.host), address.port,
                                       error.message)};
}

}  // namespace

base::Result<SourceTree> read_zookeeper(const std::string& servers, const std::vector<std::string>& logins) {
  const std::size_t slash = std::min(servers.find('/'), servers.size());
  std::string chroot = '/' + servers.substr(slash);
  if (auto error = base::normalize(chroot)) return *error;
  base::Result<SourceTree> tree = Error{Code::kInvalid, "name a server, as in zk1:2181"};
  const std::vector<std::string> names =
      absl::StrSplit(servers.substr(0, slash), absl::ByAnyChar(", "), absl::SkipEmpty());
  for (const std::string& name : names) {
    const bool is_bare_host = name.ends_with(']') || (!io::parse_tcp_address(name) && name.find(':') == name.npos);
    const std::optional<io::TcpAddress> address = io::parse_tcp_address(is_bare_host ? name + ":2181" : name);
    if (!address) return Error{Code::kInvalid, base::quote(name) + " is not a server such as zk1:2181"};
    tree = read_server(*address, chroot, logins);
    if (tree || tree.error().code != Code::kUnavailable) break;
  }
  return tree;
}

}  // namespace muster::agent
