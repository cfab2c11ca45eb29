// Standard input, output and error. Data goes to output, and all else to error.
#pragma once

#include <string>
#include <string_view>

namespace muster::cli {

/// Output is buffered until `flush_output`. If it cannot be written these throw Failure: a silent one for a closed
/// pipe.
void print(std::string_view bytes);
void print_line(std::string_view line);
void flush_output();

/// Ends the program as a write to a closed pipe would.
[[noreturn]] void fail_on_closed_output();

bool output_is_terminal();

/// Writes one line to standard error, with control characters escaped.
void report(std::string_view message);

/// All of standard input. It stops reading, and refuses `what`, as soon as that passes `limit_bytes`, a whole number of
/// MiB.
std::string read_input(std::string_view what, std::size_t limit_bytes);

}  // namespace muster::cli
