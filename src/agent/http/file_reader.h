/* Opening an allocation's files safely and reading them in chunks, for the file and log routes. */
#pragma once
#include "agent/http/request.h"

#include <sys/stat.h>

/* Opens a caller's path beneath the allocation's directory. It follows links that stay inside, and
 * refuses a task's secrets however they are reached. Only a plain file or a directory is opened for
 * reading; anything else gives a descriptor that cannot be read. -1 on failure. */
G_GNUC_WARN_UNUSED_RESULT
Fd file_reader_open(Fd root, const char *path, struct stat *status, GError **error);

/* The path at which an open file is now. It changes when the file is moved or deleted. */
char *file_reader_current_path(Fd file);

/* Leaves `number` alone if the parameter is absent. */
G_GNUC_WARN_UNUSED_RESULT
bool file_reader_number(const Request *request, const char *name, int64_t *number, GError **error);

G_GNUC_WARN_UNUSED_RESULT
bool file_reader_offset(const Request *request, int64_t *offset, GError **error);

bool file_reader_is_from_end(const Request *request);

/* Where the parameters `origin` and `offset` say to start, in a file of that size. It may be past
 * the end. */
G_GNUC_WARN_UNUSED_RESULT
bool file_reader_start(const Request *request, int64_t size, int64_t *start, GError **error);

/* An open file and an offset in it. With a `name`, its bytes are sent in Nomad's JSON frames, and
 * otherwise as they are. */
typedef struct {
    Fd file;
    int64_t offset;
    char *name;
} FileReader;

void file_reader_clear(FileReader *reader);

/* Appends the next chunk, of at most `most` bytes. FLOW_END at the end of the file. */
Flow file_reader_read(FileReader *reader, int64_t most, GString *out);

/* Appends a frame with a FileEvent, such as "file deleted". */
void file_reader_event(const FileReader *reader, const char *event, GString *out);
