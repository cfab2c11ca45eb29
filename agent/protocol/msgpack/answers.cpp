#include "agent/protocol/msgpack/answers.h"

namespace muster::protocol {
namespace {

wire::Author author_of(const core::Author& author) {
  wire::Author sent{author.name, author.host, author.uid, author.pid};
  if (!author.job.empty()) sent.job = author.job;
  if (!author.user.empty()) sent.user = author.user;
  return sent;
}

wire::Author author_of(const core::Record& record) { return author_of(*record.author()); }

std::optional<wire::Entry> entry_of(const core::Record& record) {
  if (!record) return std::nullopt;
  wire::Entry entry{record.key(),   record.value(),   record.revision(),
                    record.owner(), record.time_ms(), author_of(record)};
  if (const auto ttl = core::key_detail(record).ttl) entry.ttl_ms = ttl->length_ms;
  return entry;
}

/// A key as it is now, which is where its lineage is known.
std::optional<wire::Entry> present_entry_of(const core::Record& record, std::int64_t expires_in_ms = 0) {
  std::optional<wire::Entry> entry = entry_of(record);
  if (!entry) return entry;
  entry->created = record.lineage().created;
  entry->created_ms = record.lineage().created_ms;
  entry->version = record.lineage().version;
  if (expires_in_ms != 0) entry->expires_in_ms = expires_in_ms;
  return entry;
}

wire::Contender contender_of(const core::Contender& contender) {
  wire::Contender shown{*entry_of(contender.record), contender.mode.limit, contender.held, contender.since_ms,
                        contender.mode.shared};
  shown.entry.key = core::lock_of(contender.record);
  return shown;
}

wire::Outlook outlook_of(const core::Outlook& outlook) {
  return {outlook.silent_ms, outlook.evicted, outlook.ends_in_ms};
}

}  // namespace

wire::HelloReply to_wire(const core::Welcome& welcome) {
  return {.session = welcome.session,
          .secret = welcome.secret,
          .session_timeout_ms = welcome.timeout.count(),
          .lease_ms = welcome.lease.remaining_ms,
          .in_touch = welcome.lease.in_touch,
          .resumed = welcome.resumed,
          .rewound = welcome.rewound,
          .locks = welcome.handles,
          .registry = welcome.lease.registry,
          .at = welcome.lease.at};
}

wire::GetReply to_wire(const core::Lookup& lookup) {
  return {present_entry_of(lookup.record, lookup.expires_in_ms), lookup.at};
}

wire::TxnReply to_wire(const core::TransactionResult& result) {
  wire::TxnReply reply{.succeeded = !result.unmet, .at = result.at};
  for (const auto& [found, revision, deleted, number, expires_in_ms] : result.steps) {
    reply.results.push_back(
        {present_entry_of(found, expires_in_ms), revision, deleted, number, found ? 0 : expires_in_ms});
  }
  return reply;
}

wire::Page to_wire(const core::ListingPage& page) {
  wire::Page reply{.cursor = page.cursor, .at = page.snapshot->at};
  for (const core::Record& record : page.records) {
    if (page.query.children) {
      reply.children.push_back(core::Snapshots::child_name(record.key(), page.query.path));
    } else {
      reply.entries.push_back(*present_entry_of(record, page.expires_in_ms[reply.entries.size()]));
      if (page.query.keys_only) reply.entries.back().value = {};
    }
  }
  return reply;
}

wire::LeaderReply to_wire(const core::Leadership& leadership) {
  return {leadership.leader ? std::optional(contender_of(*leadership.leader)) : std::nullopt, leadership.at};
}

wire::LocksReply to_wire(const core::LockListing& listing) {
  wire::LocksReply reply{.at = listing.at};
  for (const auto& [contender, outlook] : listing.contenders) {
    wire::Contender& shown = reply.locks.emplace_back(contender_of(contender));
    shown.election = !shown.entry.value.empty();
    shown.entry.value = {};
    shown.grant_unseen = contender.held && !contender.grant_seen;
    shown.outlook = outlook_of(outlook);
  }
  return reply;
}

wire::StatusReply to_wire(const core::Status& status, const core::Settings& settings) {
  return {.ready = status.ready(),
          .problem = status.problem,
          .version = MUSTER_VERSION_TEXT,
          .database = settings.database,
          .space = settings.namespace_name,
          .host = settings.host,
          .registry = status.registry,
          .agent = settings.agent,
          .revision = status.revision,
          .keys = static_cast<std::int64_t>(status.keys),
          .bytes = static_cast<std::int64_t>(status.bytes),
          .clients = static_cast<std::int64_t>(status.clients),
          .heartbeat_age_ms = status.heartbeat_age_ms,
          .time_ms = status.time_ms,
          .accepted_risks = {status.accepted_risks.begin(), status.accepted_risks.end()},
          .grants_resume_in_ms = status.grants_resume_in_ms,
          .log_bytes = static_cast<std::int64_t>(status.log_bytes),
          .max_log_bytes = static_cast<std::int64_t>(settings.max_log_bytes)};
}

wire::SessionsReply to_wire(const std::vector<core::SessionSummary>& sessions) {
  wire::SessionsReply reply;
  for (const auto& [record, detail, keys, locks, outlook] : sessions) {
    reply.sessions.push_back({record.owner(), author_of(record), detail.agent, detail.timeout.count(), record.time_ms(),
                              keys, locks, outlook_of(outlook)});
  }
  return reply;
}

wire::AgentsReply to_wire(const std::vector<core::AgentSummary>& agents) {
  wire::AgentsReply reply;
  for (const auto& [row, age_ms, sessions, alive] : agents) {
    reply.agents.push_back(
        {row.agent, row.host, row.pid, row.version, row.started_ms, age_ms, row.applied, sessions, alive});
  }
  return reply;
}

wire::Event to_wire(const core::WatchEvent& event) {
  const bool present = event.type == base::EventType::kSnapshot;
  wire::Event message{.type = event.type,
                      .entry = present ? present_entry_of(event.record) : entry_of(event.record),
                      .at = event.at,
                      .watch = event.watch};
  if (event.deleted) {
    message.entry->value = event.deleted.value();
  } else if (event.record && event.record.detail().starts_with(core::kValueOmitted)) {
    message.value_omitted = true;
  }
  if (event.record && event.record.kind() == core::Kind::kLock) {
    message.entry->key = core::lock_of(event.record);
    if (const auto tenure = core::tenure_of(event.record)) {
      message.tenure = {tenure->token, tenure->joined_ms, tenure->held, tenure->granted_ms};
    }
  }
  if (event.cause) message.cause = event.cause->name;
  if (event.cause && event.cause->by) message.by = author_of(*event.cause->by);
  return message;
}

wire::Event to_wire(const core::WatchEnded& ended) {
  wire::Event event{.type = base::EventType::kEnd, .error = ended.error, .watch = ended.watch};
  if (ended.horizon != 0) event.horizon = {ended.horizon, ended.horizon_ms};
  return event;
}

}  // namespace muster::protocol
