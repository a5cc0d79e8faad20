/* Everything that is wrong with a record, reported at once and laid out as Nomad does it. */
#pragma once
#include "base/error.h"

/* `g_auto(Faults) faults = {0};` */
typedef struct {
    GString *lines;
    int count;
} Faults;

void faults_clear(Faults *faults);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Faults, faults_clear)

/* Past the first hundred they are only counted. */
void faults_add(Faults *faults, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* True if there are none. Otherwise ERR_INVALID, which lists them under the heading. */
G_GNUC_WARN_UNUSED_RESULT
bool faults_none(const Faults *faults, const char *heading, GError **error);
