/* Holds what C knows of an allocation's members against what SQL does. */
#include "api/store/alloc_list.h"
#include "fixture.h"
#include "model/schema/shapes.h"

DATABASE_SUITE(alloc_members);

Test(alloc_members, c_and_sql_agree_on_the_columns_and_a_filter_sees_all_of_a_stub)
{
    g_autoptr(Db) db = fixture_db();

    size_t columns = 0;
    for (const ShapeMember *member = alloc_filter_shape.members; member->name; member++) {
        g_autofree char *sql = g_strdup_printf("SELECT state.alloc_column('%s')", member->name);
        const bool has_column = !g_str_equal(fixture_value(db, sql), "NULL");
        cr_expect_eq(g_strv_contains(alloc_columns, member->name), has_column, "%s", member->name);
        columns += has_column;
    }
    cr_expect_eq(columns, g_strv_length((char **)alloc_columns));

    g_auto(GStrv) stub =
        g_strsplit(fixture_value(db, "SELECT array_to_string(state.stub_members(), ' ')"), " ", -1);
    cr_expect(g_strv_contains((const char *const *)stub, "ID"));
    for (char **name = stub; *name; name++)
        cr_expect_not_null(shape_member(&alloc_filter_shape, *name), "%s", *name);
}
