#include "base/clock.h"
#include "base/config/settings.h"
#include "base/os/file.h"
#include "fixture.h"

SUITE(settings);

static const Setting run_settings[] = {
    {"name", SETTING_TEXT, "TEXT", "A name", "nobody"},
    {"max-count", SETTING_NUMBER, "N", "A count", NULL, 1, 100},
    {"wait", SETTING_DURATION, "TIME", "A wait", "1s", 0, MINUTE},
    {"loud", SETTING_SWITCH, NULL, "A switch"},
    {0}};
static const Setting copy_settings[] = {
    {"name", SETTING_TEXT, "TEXT", "A name"},
    {"target", SETTING_TEXT, "TEXT", "A target", .required = true},
    {0}};
static const Usage run = {"run", NULL, "Runs", run_settings};
static const Usage copy = {"copy", "FILE...", "Copies", copy_settings};
static const Usage *const all[] = {&run, &copy, NULL};

/* `file` is the text of the configuration file, or NULL for none. */
static Settings *load(const char *line, const char *file, GError **error)
{
    g_autofree char *path = NULL;
    g_auto(Fd) fd = g_file_open_tmp(NULL, &path, NULL);
    cr_assert(fd >= 0 && (!file || write(fd, file, strlen(file)) >= 0));
    g_setenv("ALLOCD_CONFIG", file ? path : "", TRUE);

    g_auto(GStrv) arguments = g_strsplit(line, " ", -1);
    Settings *settings =
        settings_load(g_str_has_prefix(line, "run") ? &run : &copy, all, arguments, error);
    unlink(path);
    return settings;
}

static char *name_from(const char *line, const char *file)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Settings) settings = load(line, file, &error);
    return g_strdup(settings ? settings_text(settings, "name") : error->message);
}

Test(settings, a_flag_beats_the_environment_beats_the_file_beats_the_default)
{
    EXPECT_NEW_TEXT(name_from("run", NULL), "nobody");
    EXPECT_NEW_TEXT(name_from("run", "name = file"), "file");
    g_setenv("ALLOCD_NAME", "environment", TRUE);
    EXPECT_NEW_TEXT(name_from("run", "name = file"), "environment");
    EXPECT_NEW_TEXT(name_from("run --name flag", "name = file"), "flag");
    g_setenv("ALLOCD_NAME", "", TRUE);
    EXPECT_NEW_TEXT(name_from("run", "name = file"), "file");
}

Test(settings, a_commands_group_beats_the_common_part)
{
    static const char file[] = "name = common\ntarget = t\n[run]\nname = own\n";
    EXPECT_NEW_TEXT(name_from("run", file), "own");
    EXPECT_NEW_TEXT(name_from("copy", file), "common");
}

Test(settings, each_kind_is_converted)
{
    g_setenv("ALLOCD_MAX_COUNT", "7", TRUE);
    g_autoptr(Settings) settings = load("run --wait=1.5s", "loud = Yes", NULL);
    cr_assert_not_null(settings);
    cr_expect_eq(settings_number(settings, "max-count"), 7);
    cr_expect_eq(settings_number(settings, "wait"), 1500 * MILLISECOND);
    cr_expect(settings_switch(settings, "loud"));
}

Test(settings, operands_may_look_like_flags_after_two_dashes)
{
    g_autoptr(Settings) settings = load("copy - --target t a -- --b", NULL, NULL);
    cr_assert_not_null(settings);
    EXPECT_NEW_TEXT(g_strjoinv(" ", (char **)settings_operands(settings)), "- a --b");
}

Test(settings, a_file_reads_the_same_however_it_was_typed)
{
    static const char *const files[] = {
        "name=a b=c#d",
        "\xef\xbb\xbfname = a b=c#d\r\n",
        "# a comment\n\n; another\n\t name\t=  a b=c#d  \n\n",
        "# old Mac\rloud = no\rname = a b=c#d\r",
        "[allocd]\nNAME = \"a b=c#d\"\n",
        "[ Run ] # the group\nMAX_COUNT = 1\nname = 'a b=c#d' ; why\n",
        "name = a b=c#d # why\n",
        "name\u00a0=\u00a0a b=c#d\u00a0\n",
        "\u00a0\n\u00a0[\u00a0run\u00a0]\u00a0\n\u3000name =\u200b'a b=c#d'\u00a0\n",
        "\ufeff\ufeff# a\u00a0comment\nname = a b=c#d\u202f#\u00a0why\n",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        EXPECT_NEW_TEXT(name_from("run", files[i]), "a b=c#d");
}

Test(settings, a_value_is_taken_as_written)
{
    EXPECT_NEW_TEXT(name_from("run", "name = ' a # b ; \"c\" ' # why"), " a # b ; \"c\" ");
    EXPECT_NEW_TEXT(name_from("run", "name = a\\n\\s;[b] c='d e'"), "a\\n\\s;[b] c='d e'");
    EXPECT_NEW_TEXT(name_from("run", "name = # nothing"), "nobody");
    EXPECT_NEW_TEXT(name_from("run", "name = ''"), "nobody");
}

Test(settings, a_line_may_fill_the_file)
{
    g_autoptr(GString) value = g_string_new("a");
    while (value->len < (1 << 20) - 16)
        g_string_append(value, " a");
    g_autofree char *file = g_strconcat("name = ", value->str, NULL);
    g_autofree char *name = name_from("run", file);
    cr_expect(g_str_equal(name, value->str), "%.80s", name);
}

Test(settings, quotes_keep_a_no_break_space)
{
    EXPECT_NEW_TEXT(name_from("run", "name = '\u00a0a\u00a0b'"), "\u00a0a\u00a0b");
}

Test(settings, a_mistake_is_named_with_its_place)
{
    static const char *const cases[][3] = {
        {"run --max-count 0", NULL, "--max-count: expected a whole number from 1 to 100"},
        {"run --wait 5", NULL, "--wait: expected a duration from 0s to 1m0s, found \"5\""},
        {"run extra", NULL, "unexpected argument 'extra'"},
        {"copy", NULL, "give --target, or set ALLOCD_TARGET"},
        {"run", "loud = maybe", "loud: expected true or false"},
        {"run", "\nnmae = x", "line 2: there is no setting 'nmae'"},
        {"run", "\r\n\r\nnmae = x", "line 3: there is no setting 'nmae'"},
        {"run", "[run]\ntarget = x", "line 2: there is no setting 'target' here"},
        {"run", "[walk]", "line 1: there is no command [walk]"},
        {"run", "name = a\nname = b", "line 2: 'name' is set twice"},
        {"run", "name: a", "line 1: expected name = value"},
        {"run", "name = \"a", "line 1: a value that opens with a quote"},
        {"run", "name = “a”", "line 1: use straight quotes"},
        {"run", "name = a=b\u00a0c=d",
         "line 1: it has a no-break space or another invisible character (U+00A0)"},
        {"run", "\nna\u00adme = a",
         "line 2: it has a no-break space or another invisible character (U+00AD)"},
        {"run", "name = a\x1b",
         "line 1: it has a no-break space or another invisible character (U+001B)"},
        {"run", "name[de] = a", "line 1: expected name = value"},
        {"run", "= a", "line 1: expected name = value"},
        {"run", "[run", "line 1: expected [command]"},
        {"run", "\r\n\rname = \xe9", "line 3 is not UTF-8"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        cr_expect_null(load(cases[i][0], cases[i][1], &error));
        EXPECT_ERROR(error, ERR_INVALID, cases[i][2]);
    }
}

Test(settings, an_error_in_the_file_shows_no_value)
{
    static const char *const files[] = {"nmae = hunter2", "name hunter2", "name = 'hunter2"};
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        g_autofree char *message = name_from("run", files[i]);
        cr_expect(strstr(message, "line 1") && !strstr(message, "hunter2"), "%s", message);
    }
}

Test(settings, an_endless_file_is_refused)
{
    g_autoptr(GError) error = NULL;
    cr_expect_null(load("run --config /dev/zero", NULL, &error));
    EXPECT_ERROR(error, ERR_TOO_LARGE, "over the limit of 1048576 bytes");
}
