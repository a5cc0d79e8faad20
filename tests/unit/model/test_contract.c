#include "fixture.h"
#include "model/schema/contract.h"

SUITE(contract);

typedef struct {
    const char *name;
    int64_t size;
} Part;

typedef struct {
    const char *id, *note;
    bool is_on;
    Part spare;
    GArray *parts;
} Message;

static const Member part_members[] = {
    {"Name", FIELD(Part, name)},
    {"Size", FIELD(Part, size)},
    {0},
};

static const Member message_members[] = {
    {"ID", FIELD(Message, id)},
    {"Note", FIELD(Message, note), MAY_BE_NULL},
    {"On", FIELD(Message, is_on), MAY_BE_ABSENT},
    {"Spare", STRUCT_FIELD(Message, spare, part_members), MAY_BE_ABSENT},
    {"Parts", STRUCT_LIST_FIELD(Message, parts, Part, part_members), MAY_BE_NULL},
    {0},
};

/* Decodes JSON that has ' for ", and gives what it encodes to in that form, or else the error. */
static char *round_trip(const char *given)
{
    g_autofree char *text = g_strdelimit(g_strdup(given), "'", '"');
    g_autoptr(Json) json = js_parse(text);
    g_autoptr(GError) error = NULL;
    Message message = {0};
    g_autoptr(Json) again = contract_decode(message_members, json, &message, &error)
                                ? contract_encode(message_members, &message)
                                : NULL;
    contract_clear(message_members, &message);
    return g_strdelimit(g_strdup(again ? js_text(again) : error->message), "\"", '\'');
}

Test(contract, a_message_survives_a_round_trip)
{
    const char *whole = "{'ID':'a','Note':'','On':true,'Spare':{'Name':'','Size':0},"
                        "'Parts':[{'Name':'p','Size':9007199254740993}]}";
    EXPECT_NEW_TEXT(round_trip(whole), whole);
}

Test(contract, optional_members_that_are_zero_and_unknown_ones_are_left_out)
{
    EXPECT_NEW_TEXT(round_trip("{'ID':'a','Note':null,'On':false,'Parts':null,'Newer':1}"),
                    "{'ID':'a','Note':null,'Parts':[]}");
}

Test(contract, a_member_that_is_missing_or_of_another_type_is_named)
{
    static const char *const cases[][2] = {
        {"[]", "expected an object, got an array"},
        {"{'Id':'a'}", "ID is missing"},
        {"{'ID':null}", "ID: expected a string, got null"},
        {"{'ID':'a','Parts':[]}", "Note is missing"},
        {"{'ID':'a','Note':null,'On':1}", "On: expected a boolean, got a number"},
        {"{'ID':'a','Note':null,'Spare':{'Name':'s'}}", "Spare: Size is missing"},
        {"{'ID':'a','Note':null,'Parts':{}}", "Parts: expected an array, got an object"},
        {"{'ID':'a','Note':null,'Parts':[{'Name':'p','Size':'1'}]}",
         "Parts: item 0: Size: expected a whole number, got a string"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        EXPECT_NEW_TEXT(round_trip(cases[i][0]), cases[i][1]);
}
