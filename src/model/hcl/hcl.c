#include "model/hcl/hcl.h"

#include "base/text.h"
#include "model/hcl/scanner.h"

#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Each parse_ function starts on the first token of its part and ends just past the last. It fills
 * a node that is already in the tree, so an error leaves nothing to free but the root. */
static bool parse_value(HclScanner *in, HclNode *node, int depth, GError **error);

static bool at_mark(const HclScanner *in, char mark)
{
    return in->token == HCL_TOKEN_MARK && in->text->str[0] == mark;
}

static bool at_word(const HclScanner *in, const char *word)
{
    return in->token == HCL_TOKEN_WORD && g_str_equal(in->text->str, word);
}

static bool at_bool(const HclScanner *in)
{
    return at_word(in, "true") || at_word(in, "false");
}

static bool at_key(const HclScanner *in)
{
    return in->token == HCL_TOKEN_STRING ||
           (in->token == HCL_TOKEN_WORD && !in->json && !at_bool(in));
}

static char *token_text(const HclScanner *in)
{
    return g_utf8_make_valid(in->text->str, (gssize)in->text->len);
}

static bool expected(const HclScanner *in, const char *what, GError **error)
{
    g_autofree char *text = token_text(in);
    g_autofree char *found = text_excerpt(text);
    return fail(error, ERR_INVALID, "line %d: expected %s, found %s", in->line, what,
                in->token == HCL_TOKEN_END ? "the end of the text" : found);
}

static bool check_depth(const HclScanner *in, int depth, GError **error)
{
    return depth <= HCL_MAX_DEPTH ||
           fail(error, ERR_INVALID, "line %d: nested more than %d deep", in->line, HCL_MAX_DEPTH);
}

static HclNode *node_new(const HclScanner *in)
{
    HclNode *node = g_new0(HclNode, 1);
    node->line = in->line;
    return node;
}

/* `key = value`, `key "label" ... { }`, or JSON's `"key": value`. */
static bool parse_member(HclScanner *in, HclNode *node, int depth, GError **error)
{
    if (!at_key(in))
        return expected(in, in->json ? "a name in double quotes" : "a name", error);
    node->key = token_text(in);
    if (!hcl_scan(in, error))
        return false;

    if (at_mark(in, in->json ? ':' : '='))
        return hcl_scan(in, error) && parse_value(in, node, depth, error);
    if (in->json)
        return expected(in, "\":\"", error);

    const char *wanted = "\"=\" or \"{\"";
    for (; at_key(in); depth++) {
        node->keys_are_labels = true;
        node = node->first = node_new(in);
        node->key = token_text(in);
        wanted = "\"{\" after a label";
        if (!check_depth(in, depth, error) || !hcl_scan(in, error))
            return false;
    }
    return at_mark(in, '{') ? parse_value(in, node, depth, error) : expected(in, wanted, error);
}

/* The members or items of `parent`, up to a closing mark or the end of the text. */
static bool parse_children(HclScanner *in, HclNode *parent, int depth, GError **error)
{
    const bool is_list = parent->kind == HCL_LIST;
    const char closer = is_list ? ']' : '}';
    bool separated = true;

    for (HclNode **slot = &parent->first; !at_mark(in, closer) && in->token != HCL_TOKEN_END;) {
        if (at_mark(in, ',') && (is_list || !separated)) {
            separated = true;
            if (!hcl_scan(in, error))
                return false;
            continue;
        }
        if (!separated && (is_list || in->json))
            return expected(in, is_list ? "\",\" or \"]\"" : "\",\" or \"}\"", error);

        HclNode *child = *slot = node_new(in);
        if (!(is_list ? parse_value : parse_member)(in, child, depth + 1, error))
            return false;
        slot = &child->next;
        separated = false;
    }
    return true;
}

static bool parse_container(HclScanner *in, HclNode *node, int depth, GError **error)
{
    const int line = in->line;
    const char opener = in->text->str[0];
    node->kind = opener == '[' ? HCL_LIST : HCL_OBJECT;
    node->keys_are_labels = in->json && node->kind == HCL_OBJECT;

    if (!check_depth(in, depth, error) || !hcl_scan(in, error) ||
        !parse_children(in, node, depth, error))
        return false;
    if (in->token == HCL_TOKEN_END)
        return fail(error, ERR_INVALID, "line %d: this %c is never closed", line, opener);
    return hcl_scan(in, error);
}

static bool parse_value(HclScanner *in, HclNode *node, int depth, GError **error)
{
    if (at_mark(in, '{') || at_mark(in, '['))
        return parse_container(in, node, depth, error);

    if (in->token == HCL_TOKEN_STRING || in->token == HCL_TOKEN_HEREDOC)
        node->kind = HCL_STRING;
    else if (in->token == HCL_TOKEN_NUMBER)
        node->kind = HCL_NUMBER;
    else if (at_bool(in))
        node->kind = HCL_BOOL;
    else if (in->json && at_word(in, "null"))
        node->kind = HCL_NULL;
    else
        return expected(in, in->token == HCL_TOKEN_WORD ? "a value in double quotes" : "a value",
                        error);
    node->text = token_text(in);
    return hcl_scan(in, error);
}

static int line_of(const char *text, const char *place)
{
    int line = 1;
    for (; text < place; text++)
        line += *text == '\n';
    return line;
}

static bool check_text(const char *text, GError **error)
{
    const char *fault = NULL;
    if (strnlen(text, HCL_MAX_SIZE + 1) > HCL_MAX_SIZE)
        return fail(error, ERR_INVALID, "line %d: the text is longer than %d bytes",
                    line_of(text, text + HCL_MAX_SIZE), HCL_MAX_SIZE);
    if (!g_utf8_validate(text, -1, &fault))
        return fail(error, ERR_INVALID, "line %d: the text is not UTF-8", line_of(text, fault));
    return true;
}

/* Moves to the first token. */
static bool start(HclScanner *in, const char *text, GError **error)
{
    if (!check_text(text, error))
        return false;
    in->rest = text + (g_str_has_prefix(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
    in->rest_line = 1;
    if (!hcl_scan(in, error))
        return false;
    in->json = at_mark(in, '{');
    return true;
}

bool hcl_check_count(const char *text, GError **error)
{
    g_autoptr(GString) buffer = g_string_new(NULL);
    HclScanner in = {.text = buffer};
    int count = 0;
    for (bool ok = start(&in, text, NULL); ok && in.token != HCL_TOKEN_END;
         ok = hcl_scan(&in, NULL))
        count += in.token != HCL_TOKEN_MARK || at_mark(&in, '{') || at_mark(&in, '[');
    return count <= HCL_MAX_VALUES ||
           fail(error, ERR_INVALID, "the text has more than the limit of %d names and values",
                HCL_MAX_VALUES);
}

HclNode *hcl_parse(const char *text, GError **error)
{
    g_autoptr(GString) buffer = g_string_new(NULL);
    HclScanner in = {.text = buffer};
    if (!start(&in, text, error))
        return NULL;

    g_autoptr(HclNode) root = node_new(&in);
    if (!(in.json ? parse_container : parse_children)(&in, root, 0, error))
        return NULL;
    if (in.token != HCL_TOKEN_END) {
        expected(&in, in.json ? "the end of the text" : "a name", error);
        return NULL;
    }
    return g_steal_pointer(&root);
}

void hcl_free(HclNode *node)
{
    while (node) {
        HclNode *next = node->next;
        hcl_free(node->first);
        g_free(node->key);
        g_free(node->text);
        g_free(node);
        node = next;
    }
}
