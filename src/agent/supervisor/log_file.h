/* One stream of a task's output, in rotated files: alloc/logs/<task>.<stream>.<number>. The task
 * can change that directory, so nothing in it is trusted. */
#pragma once
#include "agent/supervisor/launch_spec.h"
#include "base/os/file.h"

typedef struct LogFile LogFile;

/* `stream` is "stdout" or "stderr". Writing continues in the newest file. */
G_GNUC_WARN_UNUSED_RESULT
LogFile *log_file_open(const LogSpec *spec, const char *stream, GError **error);

/* What cannot be written is dropped: a full disk must not stall the task. */
void log_file_write(LogFile *log, const char *bytes, size_t size);

void log_file_close(LogFile *log);

/* The numbers of a stream's files, in order, as int64_t. `name_prefix` is "<task>.<stream>.". */
GArray *log_file_numbers(Fd directory, const char *name_prefix);
