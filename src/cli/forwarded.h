/* Recording how the requests ended that nginx took to a mirrored Nomad. A worker never learns that,
 * so nginx logs a line for each (nginx/http.conf), and this puts them in the metrics and the audit
 * trail. A thread of its own writes to the database. */
#pragma once
#include <stdbool.h>

typedef struct Forwarded Forwarded;

/* It lasts as long as the process. With no database it drops the lines. */
Forwarded *forwarded_new(const char *database);

/* False if the message is no such line. */
bool forwarded_take(Forwarded *forwarded, const char *message);
