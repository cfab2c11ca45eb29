// Turns the core's answers and notices into the protocol's messages. A message may view what it was made from.
#pragma once

#include "agent/core/admin/admin.h"
#include "agent/core/jobs/claims.h"
#include "agent/core/jobs/jobs.h"
#include "agent/core/keys/keys.h"
#include "agent/core/keys/listings.h"
#include "agent/core/locks/locks.h"
#include "agent/core/sessions/handshake.h"
#include "libclient/wire/admin_messages.h"
#include "libclient/wire/job_messages.h"
#include "libclient/wire/key_messages.h"
#include "libclient/wire/lock_messages.h"
#include "libclient/wire/session_messages.h"

namespace muster::protocol {

inline wire::Empty to_wire(core::Done /*done*/) { return {}; }
inline base::Position to_wire(base::Position position) { return position; }
wire::HelloReply to_wire(const core::Welcome& welcome);
wire::GetReply to_wire(const core::Lookup& lookup);
wire::TxnReply to_wire(const core::TransactionResult& result);
wire::Page to_wire(const core::ListingPage& page);
inline wire::LockReply to_wire(core::Grant grant) { return {grant.token, grant.at}; }
wire::LeaderReply to_wire(const core::Leadership& leadership);
wire::LocksReply to_wire(const core::LockListing& listing);
inline wire::JobReply to_wire(const core::JobAnswer& answer) { return {answer.job, answer.created, answer.at}; }
inline wire::JobsReply to_wire(const std::vector<core::JobSummary>& jobs) { return {jobs}; }
inline wire::ClaimReply to_wire(const core::ClaimedTask& task) {
  return {task.of, task.label, task.prefix, task.text, task.at, task.winners};
}
wire::StatusReply to_wire(const core::Status& status, const core::Settings& settings);
wire::SessionsReply to_wire(const std::vector<core::SessionSummary>& sessions);
wire::AgentsReply to_wire(const std::vector<core::AgentSummary>& agents);

inline wire::Ended to_wire(const core::SessionEnded& ended) { return {ended.session, ended.reason, ended.rewound}; }
inline wire::Touch to_wire(core::TouchChanged changed) { return {changed.in_touch}; }
wire::Event to_wire(const core::WatchEvent& event);
wire::Event to_wire(const core::WatchEnded& ended);
inline wire::LeaderChanged to_wire(const core::LeaderChanged& changed) { return {changed.watch, to_wire(changed.now)}; }
inline wire::Revoked to_wire(core::ClaimRevoked revoked) { return {revoked.handle}; }

/// About how large the answer is once encoded, if it can be large at all.
template <class Answer>
std::size_t encoded_size(const Answer& answer) {
  constexpr std::size_t kEntryBytes = 128;
  const auto bytes_of = [](const core::Record& record) { return record ? record.bytes() : 0; };
  std::size_t bytes = 0;
  if constexpr (std::same_as<Answer, core::Lookup>) bytes = bytes_of(answer.record);
  if constexpr (std::same_as<Answer, core::Leadership>) bytes = answer.leader ? answer.leader->record.bytes() : 0;
  if constexpr (std::same_as<Answer, core::ListingPage>) bytes = answer.bytes + kEntryBytes * answer.records.size();
  if constexpr (std::same_as<Answer, core::LockListing>) bytes = answer.contenders.size() * 2 * kEntryBytes;
  if constexpr (base::kIs<Answer, std::vector>) bytes = answer.size() * (kEntryBytes + sizeof(answer.front()));
  if constexpr (std::same_as<Answer, core::ClaimedTask>)
    bytes = answer.text.size() + (answer.winners ? answer.winners->size() : 0);
  if constexpr (std::same_as<Answer, core::TransactionResult>) {
    for (const auto& step : answer.steps) bytes += kEntryBytes + bytes_of(step.found);
  }
  return bytes;
}

}  // namespace muster::protocol
