// How the operators' commands speak of clients, and of what becomes of them.
#pragma once

#include <fmt/format.h>
#include <muster.h>

#include <string>

#include "libclient/cli/clock.h"
#include "libclient/cli/io/text.h"

namespace muster::cli {

/// The user's name, or else its number. A client that came over the network has neither.
inline std::string user_text(const muster_author& author) {
  if (author.uid < 0) return "-";
  return *author.user != '\0' ? author.user : std::to_string(author.uid);
}

/// Such as "backup (user ann, pid 52 on web-1)".
inline std::string client_text(const muster_author& author) {
  if (author.uid < 0) return fmt::format("{} (at {})", author.name, author.host);
  return fmt::format("{} (user {}, pid {} on {})", author.name, user_text(author), author.pid, author.host);
}

/// Such as "expired", or "evicted by ann on web-1". It is empty if the event has no cause.
inline std::string cause_text(const muster_event& event) {
  if (event.by == nullptr) return event.cause;
  return fmt::format("{} by {} on {}", event.cause, event.by->uid < 0 ? event.by->name : user_text(*event.by),
                     event.by->host);
}

/// For a contender or a session, such as "silent for 12s, expires in 18s". It is empty if all is well.
template <class Item>
std::string outlook_text(const Item& item) {
  std::string text = item.evicted ? "evicted" : "";
  if (item.silent_ms != 0) text += (item.evicted ? ", silent for " : "silent for ") + age_text(Millis(item.silent_ms));
  if (item.ends_in_ms != 0)
    text += (item.evicted ? ", ends within " : ", expires in ") + age_text(Millis(item.ends_in_ms));
  return text;
}

}  // namespace muster::cli
