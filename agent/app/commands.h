// The commands of muster-agent. Each returns the process's exit status.
#pragma once

#include <string>

#include "agent/config/options.h"

namespace muster::agent {

/// `flags` are kept, to read the options again on SIGHUP.
int serve(const Options& options, const OptionTexts& flags);

int migrate(Options options);
int declare_restored(const Options& options);
int import_zookeeper(const Options& options, const std::string& servers);
int check_config(const Options& options);
int check_database(const Options& options);
int print_schema(const std::string& dialect, bool only_fence);

/// Logs the error, and returns the exit status for it.
int report(const base::Error& error);
/// Writes to standard output, and returns a failing exit status unless all of the text was written.
int print(const std::string& text);

}  // namespace muster::agent
