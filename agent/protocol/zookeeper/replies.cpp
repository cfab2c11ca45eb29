#include "agent/protocol/zookeeper/replies.h"

namespace muster::protocol::zookeeper {
namespace {

using core::NodeError;

void write_step(Writer& out, NodeError error) {
  out.write(MultiHeader{Opcode::kError, /*done=*/false, static_cast<std::int32_t>(error)});
  out.write(error);
}

void write_step(Writer& out, Opcode opcode, const auto& reply) {
  out.write(MultiHeader{opcode, /*done=*/false, /*error=*/0});
  out.write(reply);
}

}  // namespace

void DataReply::write_to(Writer& out) const {
  out.write(node.data());
  out.write(node.stat());
}

void NamesReply::write_to(Writer& out) const {
  out.write(static_cast<std::int32_t>(children.records.size()));
  for (const core::Record& child : children.records) out.write(child.key().substr(children.prefix_size));
}

void NamesAndStatReply::write_to(Writer& out) const {
  out.write(names);
  out.write(names.children.stat);
}

void MultiReadReply::write_to(Writer& out) const {
  for (const auto& step : steps) {
    if (const auto* error = std::get_if<NodeError>(&step)) write_step(out, *error);
    if (const auto* data = std::get_if<DataReply>(&step)) write_step(out, Opcode::kGetData, *data);
    if (const auto* names = std::get_if<NamesReply>(&step)) write_step(out, Opcode::kGetChildren, *names);
  }
  out.write(MultiHeader{});
}

void WriteReply::write_to(Writer& out) const {
  if (opcode == Opcode::kDelete || opcode == Opcode::kCheck) return;
  if (opcode != Opcode::kSetData && opcode != Opcode::kSetAcl) out.write(step.path);
  if (opcode != Opcode::kCreate) out.write(step.stat);
}

/// If one step failed, every step has an error as its result, though that is "none" for the steps before it.
void MultiReply::write_to(Writer& out) const {
  for (std::size_t index = 0; index < opcodes.size(); ++index) {
    if (written.error == NodeError::kNone) {
      write_step(out, opcodes[index], WriteReply{opcodes[index], written.steps[index]});
    } else if (index < written.steps.size()) {
      write_step(out, NodeError::kNone);
    } else {
      write_step(out, index == written.steps.size() ? written.error : NodeError::kNotReached);
    }
  }
  out.write(MultiHeader{});
}

std::size_t size_of(const DataReply& reply) { return sizeof reply + (reply.node.key ? reply.node.key.bytes() : 0); }

std::size_t size_of(const NamesReply& reply) {
  std::size_t bytes = sizeof reply;
  for (const core::Record& child : reply.children.records) {
    bytes += sizeof child + child.key().size() - reply.children.prefix_size;
  }
  return bytes;
}

std::size_t size_of(const NamesAndStatReply& reply) { return size_of(reply.names); }

std::size_t size_of(const core::ShownAcl& reply) {
  std::size_t bytes = sizeof reply;
  for (const core::AclEntry& entry : reply.acl) bytes += sizeof entry + entry.id.size();
  return bytes;
}

std::size_t size_of(const std::vector<std::string>& paths) {
  std::size_t bytes = 0;
  for (const std::string& path : paths) bytes += sizeof(std::string) + path.size();
  return bytes;
}

}  // namespace muster::protocol::zookeeper
