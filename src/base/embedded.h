/* Text files that the build puts into the binary: SQL and nginx configuration. */
#pragma once

typedef struct {
    const char *path; /* as in the source tree */
    const char *text;
} EmbeddedFile;

/* In the order of the Makefile's list, ending with a zeroed entry. */
extern const EmbeddedFile embedded_files[];

/* The text of a file that is known to be there. */
const char *embedded_text(const char *path);
