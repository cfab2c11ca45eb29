// Replies and events as the C structs of muster.h, with their own copies of the text.
#pragma once

#include <array>
#include <cstddef>
#include <memory_resource>

#include "libclient/include/muster.h"
#include "libclient/src/session/once_per.h"
#include "libclient/wire/admin_messages.h"
#include "libclient/wire/job_messages.h"
#include "libclient/wire/key_messages.h"
#include "libclient/wire/lock_messages.h"

namespace muster::client {

muster_status status_of(base::Code code);

/// Holds what one result or event points to. A small one needs no allocation beyond the object's own.
class Arena {
 public:
  Arena() : memory_(first_.data(), first_.size()) {}

  char* text(std::string_view bytes);

  template <class T>
  T* array(std::size_t count) {
    size_bytes_ += count * sizeof(T);
    return std::pmr::polymorphic_allocator<>(&memory_).allocate_object<T>(count);
  }

  std::size_t size_bytes() const { return sizeof(Arena) + size_bytes_; }

 private:
  alignas(std::max_align_t) std::array<std::byte, 512> first_;
  std::pmr::monotonic_buffer_resource memory_;
  std::size_t size_bytes_ = 0;
};

struct OwnedResult : muster_result {
  OwnedResult() : muster_result{.message = ""} {}

  template <class Reply>
  void fill(const base::Result<Reply>& outcome) {
    if (!outcome) return fill(outcome.error());
    if constexpr (requires { outcome->at; }) revision = outcome->at.revision;
    fill(*outcome);
  }

  void fill(const base::Error& error);
  void fill(const wire::Empty& /*reply*/) {}
  void fill(const base::Position& reply) { revision = reply.revision; }
  void fill(const wire::GetReply& reply);
  void fill(const wire::AddReply& reply);
  void fill(const wire::DeleteReply& reply) { deleted = reply.deleted; }
  void fill(const wire::TxnReply& reply);
  void fill(const wire::Page& reply);
  void fill(const wire::LockReply& reply) { token = reply.token; }
  void fill(const wire::LeaderReply& reply);
  void fill(const RunReply& reply);
  void fill(const wire::LocksReply& reply);
  void fill(const wire::StatusReply& reply);
  void fill(const wire::SessionsReply& reply);
  void fill(const wire::AgentsReply& reply);
  void fill(const base::JobSummary& info);
  void fill(const wire::JobReply& reply);
  void fill(const wire::JobsReply& reply);
  void fill(const wire::ClaimReply& reply);

  Arena arena;
};

struct OwnedEvent : muster_event {
  explicit OwnedEvent(const wire::Event& event);
  explicit OwnedEvent(const wire::LeaderReply& now);

  Arena arena;
};

}  // namespace muster::client
