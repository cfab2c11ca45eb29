// What muster-agent can be asked to do. Each gives the process's exit status.
#pragma once

#include <string>

#include "agent/config/options.h"

namespace muster::agent {

/// `flags` are kept, to read the options again on SIGHUP.
int serve(const Options& options, const OptionTexts& flags);

int migrate(Options options);
int declare_restored(const Options& options);
int check_config(const Options& options);
int print_schema(const std::string& dialect);

/// Says why on standard error, and gives the status for it.
int report(const base::Error& error);
/// To standard output. Fails unless all of it was written.
int print(const std::string& text);

}  // namespace muster::agent
