// The structs that several messages share.
//
// Requests own their text. Replies and notifications only view theirs: in the sender's records, or in the receiver's
// input buffer.
#pragma once

#include <cstdint>
#include <string_view>

#include "libclient/base/ids.h"
#include "libclient/base/msgpack.h"

namespace muster::wire {

struct Author {
  std::string_view name;
  std::string_view host;
  std::int64_t uid = 0;
  std::int64_t pid = 0;

  static void fields(auto& self, auto&& field) {
    field("name", self.name);
    field("host", self.host);
    field("uid", self.uid);
    field("pid", self.pid);
  }
};

struct Entry {
  std::string_view key;
  std::string_view value;
  base::Revision revision = 0;
  base::SessionId session{};  ///< The owner of an ephemeral key.
  std::int64_t time_ms = 0;   ///< Since 1970, on the database's clock.
  Author author;

  static void fields(auto& self, auto&& field) {
    field("key", self.key);
    field("value", base::binary(self.value));
    field("revision", self.revision);
    field("session", self.session);
    field("time_ms", self.time_ms);
    field("author", self.author);
  }
};

struct Empty {
  static void fields(auto& /*self*/, auto&& /*field*/) {}
};

}  // namespace muster::wire
