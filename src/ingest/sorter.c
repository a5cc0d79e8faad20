#include "ingest/sorter.h"

#include "ingest/spool.h"

enum { RUN_ENTRIES = 1 << 16, BUFFER_ENTRIES = 64 };

struct Sorter {
    GArray *unsorted;
    Spool *runs; /* each is sorted, and all but the last have RUN_ENTRIES */
};

/* A place in a run. */
typedef struct {
    uint64_t unread, end; /* offsets in the spool */
    SortEntry buffer[BUFFER_ENTRIES];
    size_t next, filled;
} Reader;

Sorter *sorter_new(void)
{
    Sorter *sorter = g_new(Sorter, 1);
    *sorter = (Sorter){g_array_new(FALSE, FALSE, sizeof(SortEntry)), spool_new()};
    return sorter;
}

void sorter_free(Sorter *sorter)
{
    g_array_unref(sorter->unsorted);
    spool_free(sorter->runs);
    g_free(sorter);
}

static int by_key(const void *a, const void *b)
{
    const SortEntry *one = a, *other = b;
    for (size_t i = 0; i < G_N_ELEMENTS(one->key); i++)
        if (one->key[i] != other->key[i])
            return one->key[i] < other->key[i] ? -1 : 1;
    return 0;
}

static bool end_run(Sorter *sorter, GError **error)
{
    GArray *run = sorter->unsorted;
    g_array_sort(run, by_key);
    if (run->len && !spool_append(sorter->runs, run->data, run->len * sizeof(SortEntry), error))
        return false;
    g_array_set_size(run, 0);
    return true;
}

bool sorter_add(Sorter *sorter, SortEntry entry, GError **error)
{
    g_array_append_val(sorter->unsorted, entry);
    return sorter->unsorted->len < RUN_ENTRIES || end_run(sorter, error);
}

static int by_next_key(const void *a, const void *b, G_GNUC_UNUSED void *data)
{
    const Reader *one = a, *other = b;
    return by_key(&one->buffer[one->next], &other->buffer[other->next]);
}

/* Puts the reader in its place in the queue, unless its run has ended. */
static bool enqueue(const Sorter *sorter, GSequence *queue, Reader *reader, GError **error)
{
    if (reader->next == reader->filled) {
        const size_t size = MIN(sizeof reader->buffer, reader->end - reader->unread);
        if (!spool_read(sorter->runs, reader->unread, reader->buffer, size, error))
            return false;
        reader->unread += size;
        reader->next = 0;
        reader->filled = size / sizeof(SortEntry);
    }
    if (reader->filled)
        g_sequence_insert_sorted(queue, reader, by_next_key, NULL);
    return true;
}

bool sorter_drain(Sorter *sorter, SortVisitor visit, void *data, GError **error)
{
    if (!end_run(sorter, error))
        return false;

    const uint64_t size = spool_size(sorter->runs), run_size = RUN_ENTRIES * sizeof(SortEntry);
    const size_t count = (size + run_size - 1) / run_size;
    g_autofree Reader *readers = g_new(Reader, count);
    g_autoptr(GSequence) queue = g_sequence_new(NULL);
    for (size_t i = 0; i < count; i++) {
        readers[i] = (Reader){.unread = i * run_size, .end = MIN((i + 1) * run_size, size)};
        if (!enqueue(sorter, queue, &readers[i], error))
            return false;
    }
    while (!g_sequence_is_empty(queue)) {
        GSequenceIter *first = g_sequence_get_begin_iter(queue);
        Reader *lowest = g_sequence_get(first);
        g_sequence_remove(first);
        if (!visit(&lowest->buffer[lowest->next++], data, error) ||
            !enqueue(sorter, queue, lowest, error))
            return false;
    }
    return true;
}
