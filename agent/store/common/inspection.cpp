#include "agent/store/common/inspection.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <fmt/format.h>

#include <algorithm>

namespace muster::store {

using Verdict = Finding::Verdict;

void ServerFacts::add(const TextRows& rows) {
  for (const auto& row : rows) values_[absl::AsciiStrToLower(row.at(0))] = row.at(1);
}

std::string ServerFacts::operator[](const std::string& name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? "" : found->second;
}

Finding refusal(std::string_view topic, std::string text, std::string_view risk) {
  return {topic, std::move(text), Verdict::kRefused, risk};
}

Finding unsafe_setting(const ServerFacts& facts, std::string_view setting, std::string_view safe_value) {
  return refusal("durability",
                 fmt::format("with {}={}, a crash can lose acknowledged writes and grant a lock twice; set it to {}",
                             setting, facts[std::string(setting)], safe_value),
                 setting);
}

void apply_accepted_risks(Findings& findings, const Options& options) {
  for (Finding& finding : findings) {
    if (options.accepted_risks.contains(finding.risk)) {
      finding.verdict = Verdict::kAccepted;
    } else if (!finding.risk.empty()) {
      finding.text += fmt::format(", or give --accept-risk {}", finding.risk);
    }
  }
}

std::vector<std::string> require_fit(Findings findings, const Options& options) {
  apply_accepted_risks(findings, options);
  std::vector<std::string> accepted;
  std::vector<std::string> problems;
  StoreError::Cause cause = StoreError::Cause::kTransient;
  for (const Finding& finding : findings) {
    if (finding.verdict == Verdict::kAccepted) accepted.emplace_back(finding.risk);
    if (finding.verdict > Verdict::kAccepted) problems.push_back(finding.text);
    if (finding.verdict == Verdict::kRefused) cause = StoreError::Cause::kSettings;
  }
  if (!problems.empty()) throw StoreError(absl::StrJoin(problems, "; and "), cause);
  return accepted;
}

std::string listed(const TextRows& rows) {
  constexpr std::size_t kMostShown = 6;
  std::string text;
  for (std::size_t index = 0; index < std::min(rows.size(), kMostShown); ++index) {
    text += (index == 0 ? "" : ", ") + rows[index].at(0);
  }
  return rows.size() > kMostShown ? fmt::format("{} and {} more", text, rows.size() - kMostShown) : text;
}

Finding schema_finding(SchemaVersion found, Migrate migrate) {
  if (!needs_migration(found, migrate)) return {"schema", fmt::format("version {}", found.version)};
  if (found.version == 0) return {"schema", "no tables yet; the first agent creates them"};
  return {"schema", fmt::format("version {}; the first agent upgrades it", found.version)};
}

Task<> check_schema_and_rights(Dialect dialect, SchemaVersion found, Migrate migrate, RunStatement run,
                               Findings& findings) {
  findings.push_back(schema_finding(found, migrate));
  if (needs_migration(found, migrate)) {
    const TextRows allowed = co_await run("may_migrate", std::string());
    findings.push_back({"privileges", "this user may create tables"});
    if (allowed.empty()) {
      findings.back() = refusal(
          "privileges", "this user may not create or alter the tables; run `muster-agent migrate` as one who may");
    }
  } else {
    TextRows missing;
    for (const auto& [privilege, object] : needed_grants(dialect)) {
      const std::string name = "may_" + absl::AsciiStrToLower(privilege);
      const TextRows allowed = co_await run(name, object);
      if (allowed.empty()) missing.push_back({fmt::format("{} on {}", privilege, object)});
    }
    findings.push_back({"privileges", "this user has all that an agent needs"});
    if (!missing.empty()) {
      findings.back() =
          refusal("privileges", fmt::format("this user lacks {}; `muster-agent print-schema` ends with the grants, and "
                                            "`muster-agent migrate` puts back a view or routine that is gone",
                                            listed(missing)));
    }
  }
  if (found.version == 0) co_return;
  const TextRows readers = co_await run("other_readers", std::string());
  findings.push_back({"readers", readers.empty() ? "this user sees nobody else who can read the tables"
                                                 : "others who can read every key and value: " + listed(readers)});
}

}  // namespace muster::store
