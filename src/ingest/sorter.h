/* An external merge sort: any number of small entries, in a few megabytes of memory. */
#pragma once
#include "base/error.h"

#include <stdint.h>

typedef struct {
    uint64_t key[4]; /* compared from the first word on */
    uint64_t value;
} SortEntry;

typedef struct Sorter Sorter;

Sorter *sorter_new(void);
void sorter_free(Sorter *sorter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sorter, sorter_free)

G_GNUC_WARN_UNUSED_RESULT bool sorter_add(Sorter *sorter, SortEntry entry, GError **error);

/* Hands on each entry, lowest key first, until `visit` fails. Call it once, after the last add. */
typedef bool (*SortVisitor)(const SortEntry *entry, void *data, GError **error);
G_GNUC_WARN_UNUSED_RESULT
bool sorter_drain(Sorter *sorter, SortVisitor visit, void *data, GError **error);
