// The four-letter words that monitors send in place of a greeting.
#pragma once

#include <optional>
#include <string>

#include "agent/core/agent.h"
#include "agent/protocol/zookeeper/port.h"

namespace muster::protocol::zookeeper {

/// The text to answer with, in ZooKeeper's layout. It gives nothing if these bytes are not a word.
std::optional<std::string> answer_word(std::string_view word, const core::Services& core, const Port& port);

}  // namespace muster::protocol::zookeeper
