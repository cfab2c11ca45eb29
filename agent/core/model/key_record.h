// What a key's record says besides its value. This is a stored format: add to it, and never change it.
//
// The detail is JSON with those members of KeyDetail that are not 0 or false. A key with none has an empty detail.
#pragma once

#include <string>

#include "agent/core/model/record.h"

namespace muster::core {

struct KeyDetail {
  // Only ZooKeeper's clients write these.
  bool null = false;  ///< Whether the empty value stands for no data at all.
  /// How many events come before this one in its transaction, and the same for the key's add. They give all the nodes
  /// of a multi one zxid.
  std::int64_t step = 0;
  std::int64_t created_step = 0;
};

std::string detail_text(const KeyDetail& detail);
/// A detail that this agent cannot read is taken to say nothing.
KeyDetail key_detail(const Record& record);

}  // namespace muster::core
