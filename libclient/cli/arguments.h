// The command line, parsed.
#pragma once

#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "libclient/cli/command.h"

namespace muster::cli {

/// Options go by their long names ("--wait") and operands by the names that help shows ("KEY").
/// A method that finds a mistake throws a Failure that points to the command's help.
class Arguments {
 public:
  /// `words` leaves out the program's name.
  explicit Arguments(std::span<const char* const> words);

  /// The words that name the command: all of its name, a group's, or none.
  const std::string& name() const { return name_; }

  bool has(std::string_view name) const { return values_.contains(name); }
  bool json() const { return has("--json"); }
  std::optional<std::string> text(std::string_view name) const;
  std::optional<std::chrono::milliseconds> duration(std::string_view name) const;
  std::optional<std::chrono::milliseconds> positive_duration(std::string_view name) const;
  std::optional<std::int64_t> number(std::string_view name, std::int64_t least,
                                     std::int64_t most = std::numeric_limits<std::int64_t>::max()) const;
  /// An operand that is a key, normalized. It is the root if the operand is absent.
  std::string key(std::string_view name) const;

  /// Every operand, in order.
  const std::vector<std::string>& operands() const { return operands_; }
  /// The program to wrap and its arguments; empty if there is none.
  const std::vector<std::string>& program() const { return program_; }

  /// Refuses any of `options` that comes without `needed`.
  void need(std::string_view needed, std::initializer_list<std::string_view> options) const;
  /// Refuses any of `others` that comes with `option`.
  void exclude(std::string_view option, std::initializer_list<std::string_view> others) const;
  [[noreturn]] void refuse(std::string_view reason) const;

 private:
  std::vector<std::string> take_options(std::vector<std::string> words, const Command* command);
  void name_operands(const Command& command);

  std::string name_;
  std::map<std::string_view, std::string> values_;
  std::vector<std::string> operands_;
  std::vector<std::string> program_;
};

}  // namespace muster::cli
