/* Writes a reply to a socket as FastCGI records. The reply's bytes are shared, never copied. */
#pragma once
#include "http/reply.h"

typedef struct Writer Writer;

typedef enum { SEND_DONE, SEND_AGAIN, SEND_FAILED } SendResult;

/* With a stamp, the reply's head is sent before its body. With `ends`, the FastCGI request is
 * completed after it. `reply` may be NULL. */
Writer *writer_new(int request_id, Reply *reply, const Stamp *stamp, bool ends);

/* Sends as much as the socket takes without blocking. */
SendResult writer_send(Writer *writer, int fd);

void writer_free(Writer *writer);
