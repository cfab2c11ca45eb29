#include "agent/protocol/zookeeper/requests.h"

#include "agent/protocol/zookeeper/replies.h"
#include "libclient/base/path.h"

namespace muster::protocol::zookeeper {
namespace {

using core::NodeError;

/// Whether the request is a list of steps or of paths.
bool is_list(Opcode opcode) {
  return opcode == Opcode::kMulti || opcode == Opcode::kMultiRead || opcode == Opcode::kSetWatches ||
         opcode == Opcode::kSetWatches2;
}

void answer(const Exchange& x, NodeError error) {
  if (error != NodeError::kNone) return x.connection.fail(x.ticket, error);
  x.connection.reply(x.ticket, Empty{});
}

/// Answers with the error, or with the value as a Reply.
template <class Reply, class T>
void answer(const Exchange& x, core::NodeResult<T> result) {
  if (!result) return x.connection.fail(x.ticket, result.error);
  Reply reply{std::move(result.value)};
  const std::size_t bytes = size_of(reply);
  x.connection.reply(x.ticket, std::move(reply), bytes);
}

/// Calls `serve(x)` at once, unless that would overtake an earlier request.
template <class Serve>
void in_turn(const Exchange& x, Serve serve) {
  if (x.connection.requests == 0) return serve(x);
  auto request = x.connection.request<core::Done>(x.bytes, [x, serve = std::move(serve)](core::Done) { serve(x); });
  if (is_listing(x.opcode)) request.count_scan(is_list(x.opcode) ? core::ScanCost::kRecords : core::ScanCost::kUnknown);
  x.nodes.sync(std::move(request));
}

void fail_in_turn(const Exchange& x, NodeError error) {
  in_turn(x, [error](const Exchange& turn) { answer(turn, error); });
}

template <class Message>
void serve_in_turn(const Exchange& x, const Reader& in, Message message,
                   void (*serve)(const Exchange&, const Message&)) {
  if (!in.ok()) return fail_in_turn(x, NodeError::kMarshalling);
  in_turn(x, [message = std::move(message), serve](const Exchange& turn) { serve(turn, message); });
}

template <class Message>
void read(const Exchange& x, Reader& in, void (*serve)(const Exchange&, const Message&)) {
  auto message = in.take<Message>();
  serve_in_turn(x, in, std::move(message), serve);
}

void exists(const Exchange& x, const PathAndWatch& asked) {
  answer<core::Stat>(x, x.nodes.reads().exists(x.connection, asked.path, asked.watch));
}

void get_data(const Exchange& x, const PathAndWatch& asked) {
  answer<DataReply>(x, x.nodes.reads().get(x.connection, asked.path, asked.watch));
}

template <class Reply>
void get_children(const Exchange& x, const PathAndWatch& asked) {
  answer<Reply>(x, x.nodes.reads().children(x.connection, asked.path, asked.watch));
}

void get_acl(const Exchange& x, const PathOnly& asked) {
  answer<core::ShownAcl>(x, x.nodes.reads().acl(x.connection, asked.path));
}

void count_descendants(const Exchange& x, const PathOnly& asked) {
  answer<std::int32_t>(x, x.nodes.reads().descendants(x.connection, asked.path));
}

void get_ephemerals(const Exchange& x, const PathOnly& asked) {
  using Paths = std::vector<std::string>;
  answer<Paths, Paths>(x, x.nodes.reads().ephemerals(x.connection, asked.path));
}

void who_am_i(const Exchange& x, const Empty& /*asked*/) {
  std::vector<Identity> identities{{"ip", x.connection.credentials.address()}};
  for (const std::string& digest : x.connection.credentials.digests()) {
    identities.push_back({"digest", digest.substr(0, digest.find(':'))});
  }
  x.connection.reply(x.ticket, std::move(identities));
}

void add_watch(const Exchange& x, const PathAndKind& asked) {
  if (asked.kind != 0 && asked.kind != 1) return answer(x, NodeError::kMarshalling);
  if (!x.nodes.watches().add(x.connection, asked.path, asked.kind == 0 ? core::kPersistent : core::kRecursive)) {
    return answer(x, NodeError::kQuotaExceeded);
  }
  x.connection.reply(x.ticket, NodeError::kNone);
}

/// The watches that checkWatches and removeWatches mean by a kind. The last two kinds are from ZooKeeper 3.9.
std::optional<unsigned> watches_of_kind(std::int32_t kind) {
  constexpr auto kWatches =
      std::to_array<unsigned>({core::kAnyOfChildren, core::kAnyOfData, core::kAnyOfChildren | core::kAnyOfData,
                               core::kPersistent, core::kRecursive});
  if (kind < 1 || kind > std::ssize(kWatches)) return std::nullopt;
  return kWatches.at(kind - 1);
}

void check_watches(const Exchange& x, const PathAndKind& asked) {
  const std::optional<unsigned> watches = watches_of_kind(asked.kind);
  if (!watches) return answer(x, NodeError::kMarshalling);
  answer(x, x.nodes.watches().has(x.connection, asked.path, *watches) ? NodeError::kNone : NodeError::kNoWatcher);
}

void remove_watches(const Exchange& x, const PathAndKind& asked) {
  const std::optional<unsigned> watches = watches_of_kind(asked.kind);
  if (!watches) return answer(x, NodeError::kMarshalling);
  answer(x, x.nodes.watches().remove(x.connection, asked.path, *watches) ? NodeError::kNone : NodeError::kNoWatcher);
}

void restore_watches(const Exchange& x, const core::FormerWatches& former) {
  // Clients overlook an error here, and would go on as if they had their watches.
  if (!x.nodes.reads().restore(x.connection, former)) return x.connection.refuse("it has too many watches");
  answer(x, NodeError::kNone);
}

void set_watches(const Exchange& x, Reader& in) {
  core::FormerWatches former;
  in.read(former.seen);
  for (auto* paths : {&former.data, &former.absent, &former.children}) in.read(*paths);
  if (x.opcode == Opcode::kSetWatches2) {
    for (auto* paths : {&former.persistent, &former.recursive}) in.read(*paths);
  }
  serve_in_turn(x, in, std::move(former), restore_watches);
}

struct ReadStep {
  Opcode opcode;
  std::string path;
};

void serve_multi_read(const Exchange& x, const std::vector<ReadStep>& steps) {
  x.connection.count_scan(steps.size());
  MultiReadReply reply;
  std::size_t bytes = 0;
  const auto add = [&]<class Reply>(std::type_identity<Reply>, auto result) {
    if (!result) return reply.steps.push_back(result.error);
    Reply step{std::move(result.value)};
    bytes += size_of(step);
    reply.steps.push_back(std::move(step));
  };
  for (const auto& [opcode, path] : steps) {
    if (opcode == Opcode::kGetData) {
      add(std::type_identity<DataReply>(), x.nodes.reads().get(x.connection, path, /*watch=*/false));
    } else {
      add(std::type_identity<NamesReply>(), x.nodes.reads().children(x.connection, path, /*watch=*/false));
    }
    if (bytes > base::kMaxReplyBytes) return answer(x, NodeError::kQuotaExceeded);
  }
  x.connection.reply(x.ticket, std::move(reply), bytes);
}

void multi_read(const Exchange& x, Reader& in) {
  std::vector<ReadStep> steps;
  for (auto header = in.take<MultiHeader>(); in.ok() && !header.done; header = in.take<MultiHeader>()) {
    if (header.opcode != Opcode::kGetData && header.opcode != Opcode::kGetChildren) {
      return fail_in_turn(x, NodeError::kMarshalling);
    }
    steps.push_back({header.opcode, in.take<PathAndWatch>().path});
  }
  serve_in_turn(x, in, std::move(steps), serve_multi_read);
}

void sync(const Exchange& x, Reader& in) {
  auto asked = in.take<PathOnly>();
  if (!in.ok()) return fail_in_turn(x, NodeError::kMarshalling);
  x.nodes.sync(x.connection.request<core::Done>(
      x.bytes, [x, asked = std::move(asked)](core::Done) { x.connection.reply(x.ticket, asked); }));
}

/// Says whether the opcode is a write's.
bool read_write(Opcode opcode, Reader& in, core::NodeWrite& write) {
  const auto verb = write_fields(opcode, write, [&](auto& field) { in.read(field); });
  if (verb) write.verb = *verb;
  return verb.has_value();
}

void warn_if_full(const Exchange& x, const core::Written& written) {
  if (written.refusal) x.connection.warn(written.refusal->message);
}

void write(const Exchange& x, Reader& in) {
  core::NodeWrites writes(1);
  if (!read_write(x.opcode, in, writes.front())) return fail_in_turn(x, NodeError::kUnimplemented);
  if (!in.ok()) return fail_in_turn(x, NodeError::kMarshalling);
  const auto answered = [x](core::Written& written) {
    warn_if_full(x, written);
    if (written.error != NodeError::kNone) return answer(x, written.error);
    x.connection.reply(x.ticket, WriteReply{x.opcode, std::move(written.steps.front())});
  };
  x.nodes.write(x.connection, x.connection.request<core::Written>(x.bytes, answered), std::move(writes));
}

/// In a multi, it is a create's mode and not its opcode that decides whether the reply has a Stat.
Opcode opcode_of_result(Opcode opcode, const core::NodeWrite& write) {
  if (write.verb != core::NodeWrite::Verb::kCreate) return opcode;
  return write.mode >= core::CreateMode::kContainer ? Opcode::kCreate2 : Opcode::kCreate;
}

void multi(const Exchange& x, Reader& in) {
  core::NodeWrites writes;
  std::vector<Opcode> opcodes;
  for (auto header = in.take<MultiHeader>(); in.ok() && !header.done; header = in.take<MultiHeader>()) {
    if (header.opcode == Opcode::kSetAcl || !read_write(header.opcode, in, writes.emplace_back())) {
      return fail_in_turn(x, NodeError::kMarshalling);
    }
    opcodes.push_back(opcode_of_result(header.opcode, writes.back()));
  }
  if (!in.ok()) return fail_in_turn(x, NodeError::kMarshalling);
  x.connection.count_scan(writes.size());
  auto answered = [x, opcodes = std::move(opcodes)](core::Written& written) {
    warn_if_full(x, written);
    x.connection.reply(x.ticket, MultiReply{opcodes, std::move(written)}, x.bytes);
  };
  x.nodes.write(x.connection, x.connection.request<core::Written>(x.bytes, std::move(answered)), std::move(writes));
}

}  // namespace

bool is_listing(Opcode opcode) {
  return opcode == Opcode::kGetChildren || opcode == Opcode::kGetChildren2 || opcode == Opcode::kGetEphemerals ||
         opcode == Opcode::kGetAllChildrenNumber || (is_list(opcode) && opcode != Opcode::kMulti);
}

std::size_t memory_of_request(Opcode opcode, std::size_t frame_bytes) {
  constexpr std::size_t kOverheadBytes = 600;
  // A step or a path takes a few bytes in the frame, and many more once it is read.
  constexpr std::size_t kGrowthOfLists = 8;
  return kOverheadBytes + frame_bytes * (is_list(opcode) ? kGrowthOfLists : 1);
}

void dispatch(const Exchange& x, Reader& in) {
  switch (x.opcode) {
    case Opcode::kExists:
      return read(x, in, exists);
    case Opcode::kGetData:
      return read(x, in, get_data);
    case Opcode::kGetChildren:
      return read(x, in, get_children<NamesReply>);
    case Opcode::kGetChildren2:
      return read(x, in, get_children<NamesAndStatReply>);
    case Opcode::kGetAcl:
      return read(x, in, get_acl);
    case Opcode::kGetAllChildrenNumber:
      return read(x, in, count_descendants);
    case Opcode::kGetEphemerals:
      return read(x, in, get_ephemerals);
    case Opcode::kWhoAmI:
      return read(x, in, who_am_i);
    case Opcode::kAddWatch:
      return read(x, in, add_watch);
    case Opcode::kCheckWatches:
      return read(x, in, check_watches);
    case Opcode::kRemoveWatches:
      return read(x, in, remove_watches);
    case Opcode::kSetWatches:
    case Opcode::kSetWatches2:
      return set_watches(x, in);
    case Opcode::kMultiRead:
      return multi_read(x, in);
    case Opcode::kSync:
      return sync(x, in);
    case Opcode::kMulti:
      return multi(x, in);
    case Opcode::kReconfig:
      x.connection.warn("it asked for reconfig; agents join a namespace by connecting to its database");
      return fail_in_turn(x, NodeError::kReconfigDisabled);
    default:
      return write(x, in);
  }
}

}  // namespace muster::protocol::zookeeper
