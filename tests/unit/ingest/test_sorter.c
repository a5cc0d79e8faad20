#include "fixture.h"
#include "ingest/sorter.h"

SUITE(sorter);

static bool expect_next(const SortEntry *entry, void *data, G_GNUC_UNUSED GError **error)
{
    uint64_t *seen = data;
    return entry->value == (*seen)++;
}

/* The counts give no run, part of one, exactly one, and several with a short last one. */
Test(sorter, every_entry_comes_back_in_order)
{
    enum { COPRIME = 7919 };
    static const uint64_t counts[] = {0, 1, 1000, 1 << 16, 140001};
    for (size_t i = 0; i < G_N_ELEMENTS(counts); i++) {
        g_autoptr(Sorter) sorter = sorter_new();
        bool added = true;
        for (uint64_t n = 0; added && n < counts[i]; n++) {
            const uint64_t place = n * COPRIME % counts[i];
            const SortEntry entry = {
                {place >> 12 << 58, place >> 8 & 15, place >> 4 & 15, place & 15}, place};
            added = sorter_add(sorter, entry, NULL);
        }
        uint64_t seen = 0;
        cr_expect(added && sorter_drain(sorter, expect_next, &seen, NULL));
        cr_expect_eq(seen, counts[i]);
    }
}
