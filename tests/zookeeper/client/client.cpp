#include "tests/zookeeper/client/client.h"

#include <stdexcept>

namespace muster::test {
namespace {

zk::Opcode opcode_of(const core::NodeWrite& write) {
  using enum zk::Opcode;
  constexpr std::array kByVerb{kCreate, kDelete, kSetData, kSetAcl, kCheck};
  return write.ttl_ms >= 0 ? kCreateTtl : kByVerb.at(static_cast<std::size_t>(write.verb));
}

struct SetWatches {
  base::Revision seen = 0;
  std::vector<std::string> data;
  std::vector<std::string> absent;
  std::vector<std::string> children;

  MUSTER_FIELDS(seen, data, absent, children);
};

}  // namespace

zk::Opcode WriteRequest::opcode() const { return writes.size() == 1 ? opcode_of(writes.front()) : zk::Opcode::kMulti; }

void WriteRequest::write_to(zk::Writer& out) const {
  for (const core::NodeWrite& write : writes) {
    if (writes.size() != 1) out.write(zk::MultiHeader{opcode_of(write), /*done=*/false});
    zk::write_fields(opcode_of(write), write, [&](const auto& field) { out.write(field); });
  }
  if (writes.size() != 1) out.write(zk::MultiHeader{});
}

core::NodeWrite ZooKeeperClient::create(std::string path, core::CreateMode mode, std::string data) {
  return {.verb = core::NodeWrite::Verb::kCreate,
          .path = std::move(path),
          .data = std::move(data),
          .acl = core::open_acl(),
          .mode = mode};
}

core::NodeWrite ZooKeeperClient::set(std::string path, std::string data, std::int32_t version) {
  return {
      .verb = core::NodeWrite::Verb::kSetData, .path = std::move(path), .data = std::move(data), .version = version};
}

void ZooKeeperClient::write(const std::vector<core::NodeWrite>& writes, Answered answered) {
  const WriteRequest request{writes};
  ask(request.opcode(), request, std::move(answered));
}

void ZooKeeperClient::watch(const std::string& path, Answered answered) {
  ask(zk::Opcode::kGetData, zk::PathAndWatch{path, /*watch=*/true},
      [this, path, answered = std::move(answered)](const zk::ReplyHeader& header, zk::Reader& in) {
        if (header.error == core::NodeError::kNone) watches_.insert(path);
        answered(header, in);
      });
}

void ZooKeeperClient::connected(base::Instant now) {
  heard_at_ = pinged_at_ = now;
  zk::Writer(output).frame(zk::ConnectRequest{0, seen, static_cast<std::int32_t>(timeout_.count()), session, password});
}

void ZooKeeperClient::disconnected() {
  established_ = false;
  input_.clear();
  output.clear();
  pending_.clear();
}

void ZooKeeperClient::advance(base::Instant now) {
  if (now < next_ping()) return;
  pinged_at_ = now;
  zk::Writer(output).frame(zk::RequestHeader{zk::kPingXid, zk::Opcode::kPing});
}

void ZooKeeperClient::receive(std::string_view bytes, base::Instant now) {
  input_ += bytes;
  for (auto size = zk::frame_size(input_); size && input_.size() >= zk::kSizeBytes + *size;
       size = zk::frame_size(input_)) {
    heard_at_ = now;
    const std::string frame = input_.substr(zk::kSizeBytes, *size);
    input_.erase(0, zk::kSizeBytes + *size);
    if (established_) {
      handle(zk::Reader(frame));
    } else {
      greeted(zk::Reader(frame).take<zk::ConnectResponse>());
    }
  }
}

void ZooKeeperClient::greeted(const zk::ConnectResponse& response) {
  if (response.timeout_ms == 0) {
    ++expiries;
    seen = 0;
    watches_.clear();
  } else if (session != base::SessionId{} && response.session != session) {
    throw std::runtime_error("a client that resumed its session was given another");
  } else {
    ++connections;
    established_ = true;
    timeout_ = std::chrono::milliseconds(response.timeout_ms);
  }
  session = response.session;
  password = response.password;
  if (watches_.empty()) return;
  ask(zk::Opcode::kSetWatches, SetWatches{seen, {watches_.begin(), watches_.end()}}, [](const auto&, auto&) {});
}

void ZooKeeperClient::handle(zk::Reader in) {
  const auto header = in.take<zk::ReplyHeader>();
  if (header.xid == zk::kEventXid) {
    const auto event = in.take<zk::WatcherEvent>();
    watches_.erase(event.path);
    return on_event(event);
  }
  if (header.zxid < seen) throw std::runtime_error("a session's zxid went back");
  seen = header.zxid;
  on_zxid(seen);
  if (header.xid == zk::kPingXid) return;
  if (pending_.empty() || pending_.front().first != header.xid) throw std::runtime_error("a reply came out of order");
  const Answered answered = std::move(pending_.front().second);
  pending_.pop_front();
  answered(header, in);
  if (!in.ok()) throw std::runtime_error("a reply is too short");
}

}  // namespace muster::test
