/* Guessing a file's media type from its first bytes, as the WHATWG's MIME Sniffing standard does.
 */
#pragma once
#include <stddef.h>

enum { MEDIA_TYPE_BYTES = 512 }; /* how many bytes to give it */

#define MEDIA_TEXT "text/plain; charset=utf-8"
#define MEDIA_BINARY "application/octet-stream"

const char *media_type_of(const char *start, size_t size);
