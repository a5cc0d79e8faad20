#include "base/id.h"
#include "fixture.h"

#define AN_ID "5a88a1f5-0c1d-4e2f-8a3b-9c4d5e6f7a8b"

SUITE(id);

Test(id, a_whole_id_is_read_in_either_case)
{
    Id id;
    cr_assert(id_parse("5A88A1F5-0C1D-4E2F-8A3B-9C4D5E6F7A8B", &id, NULL));
    EXPECT_TEXT(id.text, AN_ID);
}

Test(id, a_malformed_id_is_refused_with_its_cause)
{
    Id id;
    g_autoptr(GError) error = NULL;
    cr_expect_not(id_parse("5a88a1f5", &id, &error));
    EXPECT_ERROR(error, ERR_INVALID, "UUID must be 36 characters");
    cr_expect_not(id_parse("5a88a1f5-0c1d-4e2f-8a3b-9c4d5e6f7a8g", &id, &error));
    EXPECT_ERROR(error, ERR_INVALID, "Invalid UUID");
    cr_expect_not(id_parse("5a88a1f50-c1d-4e2f-8a3b-9c4d5e6f7a8b", &id, &error));
    EXPECT_ERROR(error, ERR_INVALID, "Invalid UUID");
}

Test(id, random_ids_are_valid_and_differ)
{
    const Id first = id_random(), second = id_random();
    Id read;
    cr_assert(id_parse(first.text, &read, NULL));
    EXPECT_TEXT(read.text, first.text);
    cr_expect(!g_str_equal(first.text, second.text));
}

Test(id, a_prefix_of_any_length_spans_its_ids)
{
    for (size_t length = 0; length <= ID_LENGTH; length++) {
        g_autofree char *prefix = g_strndup(AN_ID, length);
        Id first, last;
        cr_assert(id_prefix_range(prefix, &first, &last, NULL));
        EXPECT_NEW_TEXT(g_strconcat(prefix, ID_LOWEST.text + length, NULL), first.text);
        EXPECT_NEW_TEXT(g_strconcat(prefix, ID_HIGHEST.text + length, NULL), last.text);
    }
}

Test(id, a_malformed_prefix_is_refused_with_its_cause)
{
    static const char *const cases[][2] = {{"5x", "is not hexadecimal"},
                                           {"5a%", "is not hexadecimal"},
                                           {"-----", "maximum of 4"},
                                           {"000000000000000000000000000000000", "32 digits"},
                                           {AN_ID "0", "got 37"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        Id first, last;
        g_autoptr(GError) error = NULL;
        cr_expect_not(id_prefix_range(cases[i][0], &first, &last, &error));
        EXPECT_ERROR(error, ERR_INVALID, cases[i][1]);
    }
}

/* The next id up or down. False at the end. */
static bool step(Id *id, bool down)
{
    const char *digits = down ? "fedcba9876543210" : "0123456789abcdef";
    for (int at = ID_LENGTH - 1; at >= 0; at--) {
        if (id->text[at] == '-')
            continue;
        const char next = strchr(digits, id->text[at])[1];
        id->text[at] = next ? next : digits[0];
        if (next)
            return true;
    }
    return false;
}

Test(id, no_id_lies_between_a_text_and_its_nearest)
{
    static const char strays[] = " -09:`afg~";
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    for (int i = 0; i < 2000; i++) {
        char text[] = AN_ID "00";
        text[g_rand_int_range(random, 0, sizeof text - 1)] =
            strays[g_rand_int_range(random, 0, sizeof strays - 1)];
        text[g_rand_int_range(random, 0, sizeof text)] = '\0';
        const bool backwards = g_rand_boolean(random);
        const int side = backwards ? -1 : 1;

        Id id;
        if (!id_nearest(text, backwards, &id)) {
            cr_assert(strcmp(backwards ? ID_LOWEST.text : ID_HIGHEST.text, text) * side < 0);
            continue;
        }
        cr_assert(strcmp(id.text, text) * side >= 0, "%s: %s", text, id.text);
        cr_assert(!step(&id, !backwards) || strcmp(id.text, text) * side < 0, "%s", text);
    }
}
