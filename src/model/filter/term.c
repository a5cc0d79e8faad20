#include "model/filter/term.h"

#include "base/clock.h"
#include "base/json/text.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static FilterVerdict verdict_of(bool holds)
{
    return holds ? FILTER_ACCEPTS : FILTER_REJECTS;
}

static FilterVerdict refuse(const Node *term, const char *operations, const Value *value,
                            GError **error)
{
    g_autofree char *selector = selector_text(term->selector);
    g_autofree char *quoted = text_excerpt(selector);
    fail(error, ERR_INVALID, "cannot perform %s operations on type %s for selector: %s", operations,
         value_kind_name(value), quoted);
    return FILTER_FAILED;
}

static bool has_equality(ShapeKind kind)
{
    return kind == SHAPE_STRING || kind == SHAPE_BOOL || kind == SHAPE_INT ||
           kind == SHAPE_UNSIGNED || kind == SHAPE_FLOAT;
}

static bool require_equality(ShapeKind kind, const Literal *literal, GError **error)
{
    if (has_equality(kind))
        return literal_require(literal, kind, error);
    return fail(error, ERR_INVALID,
                "unable to find suitable primitive comparison function for matching");
}

/* SHAPE_ANY for nil. */
static ShapeKind kind_of(const Value *value)
{
    return value->presence == VALUE_PRESENT ? value->shape->kind : SHAPE_ANY;
}

/* Like strcmp, for a literal that can be read as the value's kind. NaN is above everything. */
static int compare(const Value *value, const Literal *literal)
{
    int64_t time = INT64_MIN;
    switch (value->shape->kind) {
    case SHAPE_BOOL:
        return ORDER(value->boolean, literal->boolean);
    case SHAPE_INT:
        return ORDER(value->integer, literal->integer);
    case SHAPE_UNSIGNED:
        return ORDER(value->natural, literal->natural);
    case SHAPE_FLOAT:
        return isnan(literal->real) ? -1 : ORDER(value->real, literal->real);
    case SHAPE_TIME:
        clock_parse(value->text, &time);
        return ORDER(time, literal->time);
    default:
        return strcmp(value->text, literal->text);
    }
}

static FilterVerdict test_equal(const Node *term, const Value *value, GError **error)
{
    if (!require_equality(kind_of(value), term->literal, error))
        return FILTER_FAILED;
    return verdict_of(compare(value, term->literal) == 0);
}

bool term_integer(const Node *term, int64_t *number)
{
    const Literal *literal = term->literal;
    const bool is_time = term->test != TEST_EQUAL && literal->as[SHAPE_TIME] == READ_OK;
    *number = is_time ? literal->time : literal->integer;
    return is_time || literal->as[SHAPE_INT] == READ_OK;
}

static FilterVerdict test_order(const Node *term, const Value *value, GError **error)
{
    const ShapeKind kind = kind_of(value);
    if (value->presence == VALUE_NIL)
        return FILTER_REJECTS;
    if (kind == SHAPE_BOOL || !(has_equality(kind) || kind == SHAPE_TIME))
        return refuse(term, "ordering", value, error);

    int64_t number = 0;
    int order = 0;
    if (kind == SHAPE_INT && term_integer(term, &number))
        order = ORDER(value->integer, number);
    else if (literal_require(term->literal, kind, error))
        order = compare(value, term->literal);
    else
        return FILTER_FAILED;

    if (order == 0)
        return verdict_of(term->test == TEST_AT_MOST || term->test == TEST_AT_LEAST);
    return verdict_of((order < 0) == (term->test == TEST_LESS || term->test == TEST_AT_MOST));
}

/* The bytes that a string or base64 stands for. `*copy` is for the caller to free. */
static const char *true_bytes(const Value *value, size_t *size, char **copy)
{
    if (value->shape->kind == SHAPE_BYTES)
        return *copy = (char *)g_base64_decode(value->text, size);

    *size = strlen(value->text);
    if (!strstr(value->text, JS_NUL_STAND_IN))
        return value->text;

    char *out = *copy = g_malloc(*size);
    for (const char *in = value->text; *in;) {
        const bool is_nul = strncmp(in, JS_NUL_STAND_IN, strlen(JS_NUL_STAND_IN)) == 0;
        *out++ = is_nul ? '\0' : *in;
        in += is_nul ? strlen(JS_NUL_STAND_IN) : 1;
    }
    *size = out - *copy;
    return *copy;
}

static FilterVerdict test_element(const Literal *literal, const Value *list, uint64_t *work,
                                  GError **error)
{
    const ShapeKind declared = value_item_shape(list->shape)->kind;
    if (declared != SHAPE_ANY && !require_equality(declared, literal, error))
        return FILTER_FAILED;

    const size_t length = value_length(list);
    *work += length * (literal->bytes->len + 1);
    for (size_t i = 0; i < length; i++) {
        const Value item = value_item(list, i);
        if (literal->as[kind_of(&item)] == READ_BAD_SYNTAX)
            continue; /* in a list of mixed types, it may be meant for another */
        if (!require_equality(kind_of(&item), literal, error))
            return FILTER_FAILED;
        if (compare(&item, literal) == 0)
            return FILTER_ACCEPTS;
    }
    return FILTER_REJECTS;
}

static FilterVerdict test_contains(const Node *term, const Value *value, uint64_t *work,
                                   GError **error)
{
    if (value_is_list(value))
        return test_element(term->literal, value, work, error);
    if (value_is(value, SHAPE_MAP))
        return verdict_of(js_has(value->json, term->literal->text));
    if (!value_is(value, SHAPE_STRING))
        return refuse(term, "in/contains", value, error);

    g_autofree char *copy = NULL;
    size_t size = 0;
    const char *bytes = true_bytes(value, &size, &copy);
    *work += size;
    return verdict_of(memmem(bytes, size, term->literal->bytes->str, term->literal->bytes->len));
}

static bool require_search(const Node *term, size_t size, GError **error)
{
    const char *problem = regex_problem(term->regex);
    if (!problem && size <= FILTER_MAX_SEARCH / MAX(regex_size(term->regex), 1))
        return true;

    g_autofree char *pattern = text_excerpt(term->literal->text);
    if (!problem)
        return fail(error, ERR_INVALID,
                    "regular expression %s is too large for a text of %zu bytes: its %zu "
                    "instructions times the bytes may be at most %d",
                    pattern, size, regex_size(term->regex), FILTER_MAX_SEARCH);

    g_autofree char *cause = g_utf8_make_valid(problem, -1);
    return fail(error, ERR_INVALID,
                "failed to compile regular expression %s: error parsing regexp: %s", pattern,
                cause);
}

static FilterVerdict test_matches(const Node *term, const Value *value, uint64_t *work,
                                  GError **error)
{
    if (!value_is(value, SHAPE_STRING) && !value_is(value, SHAPE_BYTES)) {
        fail(error, ERR_INVALID, "value of type %s is not convertible to []byte",
             value_kind_name(value));
        return FILTER_FAILED;
    }
    g_autofree char *copy = NULL;
    size_t size = 0;
    const char *bytes = true_bytes(value, &size, &copy);
    *work += (uint64_t)(size + 1) * (regex_size(term->regex) + 1);
    if (!require_search(term, size, error))
        return FILTER_FAILED;
    return verdict_of(regex_search(term->regex, bytes, size));
}

static FilterVerdict test_empty(const Node *term, const Value *value, GError **error)
{
    if (value_is(value, SHAPE_STRING))
        return verdict_of(!*value->text);
    if (value_is_list(value) || value_is(value, SHAPE_MAP))
        return verdict_of(value_length(value) == 0);
    return refuse(term, "is-empty", value, error);
}

static FilterVerdict test_nil(const Node *term, const Value *value, GError **error)
{
    if (value->presence == VALUE_NIL)
        return FILTER_ACCEPTS;
    if (value_is(value, SHAPE_RECORD) || value_is(value, SHAPE_TIME))
        return FILTER_REJECTS;
    if (value_is_list(value) || value_is(value, SHAPE_MAP))
        return verdict_of(!value->json);
    return refuse(term, "is-nil", value, error);
}

FilterVerdict term_apply(const Node *term, const Value *value, uint64_t *work, GError **error)
{
    if (value->presence == VALUE_MISSING)
        return verdict_of(term->test == TEST_EMPTY || term->test == TEST_NIL);

    switch (term->test) {
    case TEST_EQUAL:
        return test_equal(term, value, error);
    case TEST_CONTAINS:
        return test_contains(term, value, work, error);
    case TEST_MATCHES:
        return test_matches(term, value, work, error);
    case TEST_EMPTY:
        return test_empty(term, value, error);
    case TEST_NIL:
        return test_nil(term, value, error);
    default:
        return test_order(term, value, error);
    }
}
