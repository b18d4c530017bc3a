// Settings of the process that runs a command.
#pragma once

#include <string>
#include <vector>

namespace lockfilter::cli {

/// Keeps the files that we open from taking the place of a closed stdin, stdout or stderr.
void reserve_standard_streams();

/// Allows as many descriptors as may be, and turns a closed pipe or a full file into an error instead of a
/// signal. Call it after forking any workload, which should inherit none of that.
void prepare_for_long_run();

/// Call it before there is a second thread. From then on the kernel waits for an RCU grace period each time
/// that the table grows, and a grace period may be what is stuck.
void grow_descriptor_table();

/// Has all threads share malloc's arena, so that each helper does not keep free memory of its own.
void use_one_heap();

/// Keeps our code and all that we touch from being paged out. Returns false if that is not allowed.
bool stay_in_memory();

std::vector<std::string> own_command_line();

}  // namespace lockfilter::cli
