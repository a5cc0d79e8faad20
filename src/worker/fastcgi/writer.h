/* A reply as FastCGI records on their way out. The reply's bytes are shared, never copied. */
#pragma once
#include "http/reply.h"

typedef struct Records Records;

typedef enum { SEND_DONE, SEND_AGAIN, SEND_FAILED } SendResult;

/* With a stamp it starts the reply, with its head; with `ends` it finishes it. `reply` may be NULL.
 */
Records *records_new(int request_id, Reply *reply, const Stamp *stamp, bool ends);

/* Sends as much as the socket takes without blocking. */
SendResult records_send(Records *records, int fd);

void records_free(Records *records);
