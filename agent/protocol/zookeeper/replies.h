// The bodies of replies. One that can be large refers to records, and copies nothing until it is written.
#pragma once

#include <variant>

#include "agent/core/nodes/nodes.h"
#include "agent/protocol/zookeeper/messages.h"

namespace muster::protocol::zookeeper {

struct DataReply {
  void write_to(Writer& out) const;

  core::Node node;
};

struct NamesReply {
  void write_to(Writer& out) const;

  core::Children children;
};

struct NamesAndStatReply {
  void write_to(Writer& out) const;

  NamesReply names;
};

struct MultiReadReply {
  void write_to(Writer& out) const;

  std::vector<std::variant<core::NodeError, DataReply, NamesReply>> steps;
};

struct WriteReply {
  void write_to(Writer& out) const;

  Opcode opcode = Opcode::kCheck;
  core::Written::Step step;
};

struct MultiReply {
  void write_to(Writer& out) const;

  std::vector<Opcode> opcodes;
  core::Written written;
};

// About how many bytes a reply takes. It need only be right for a large one.
std::size_t size_of(const DataReply& reply);
std::size_t size_of(const NamesReply& reply);
std::size_t size_of(const NamesAndStatReply& reply);
std::size_t size_of(const core::ShownAcl& reply);
std::size_t size_of(const std::vector<std::string>& paths);
std::size_t size_of(const auto& small) { return sizeof small; }

}  // namespace muster::protocol::zookeeper
