// Judging whether a server can keep Muster's guarantees. An agent does that on every new connection.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "agent/store/common/schema.h"

namespace muster::store {

/// What a server says about itself: its settings and status, by their names in lower case.
class ServerFacts {
 public:
  /// Each row has a name and a value.
  void add(const TextRows& rows);
  /// It is empty if the server has no such setting.
  std::string operator[](const std::string& name) const;

 private:
  std::map<std::string, std::string> values_;
};

Finding refusal(std::string_view topic, std::string text, std::string_view risk = "");

/// The finding for a setting under which a crash can lose or damage commits. The setting is also the risk's name.
Finding unsafe_setting(const ServerFacts& facts, std::string_view setting, std::string_view safe_value);

/// Changes the verdict of each risk that the options accept, and says in the others' text how to accept them.
void apply_accepted_risks(Findings& findings, const Options& options);

/// Gives the names of the accepted risks that were found. Throws StoreError, naming every other problem, if there is
/// one.
std::vector<std::string> require_fit(Findings findings, const Options& options);

/// The first column of the rows, as a list for people.
std::string listed(const TextRows& rows);

/// Runs the statement with this name, with its @object@ filled in. It gives no rows if the server denies it.
using RunStatement = std::function<Task<TextRows>(std::string_view name, std::string object)>;

/// The finding for the schema's version. Throws StoreError if that stops an agent.
Finding schema_finding(SchemaVersion found, Migrate migrate);

/// Adds the findings on the schema, on this user's rights, and on who else can read the tables.
Task<> check_schema_and_rights(Dialect dialect, SchemaVersion found, Migrate migrate, RunStatement run,
                               Findings& findings);

}  // namespace muster::store
