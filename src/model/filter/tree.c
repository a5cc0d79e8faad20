#include "model/filter/tree.h"

Selector *selector_new(void)
{
    Selector *selector = g_new0(Selector, 1);
    selector->steps = g_array_new(FALSE, FALSE, sizeof(Step));
    selector->slot = SLOT_RECORD;
    return selector;
}

void selector_add(Selector *selector, const char *name, size_t size)
{
    const Step step = {literal_new(name, size)};
    g_array_append_val(selector->steps, step);
}

Step *selector_step(const Selector *selector, size_t position)
{
    return &g_array_index(selector->steps, Step, position);
}

static char *join_steps(const Selector *selector, const char *separator)
{
    GString *out = g_string_new(NULL);
    for (size_t i = 0; i < selector->steps->len; i++)
        g_string_append_printf(out, "%s%s", i ? separator : "",
                               selector_step(selector, i)->name->text);
    return g_string_free(out, FALSE);
}

char *selector_text(const Selector *selector)
{
    return join_steps(selector, selector->is_pointer ? "/" : ".");
}

bool selector_fail(const Selector *selector, size_t position, GError **error, const char *format,
                   ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_autofree char *path = join_steps(selector, "/");
    g_autofree char *valid_path = g_utf8_make_valid(path, -1);
    return fail(error, ERR_INVALID, "error finding value in datum: /%s at part %zu: %s", valid_path,
                position, cause);
}

void selector_free(Selector *selector)
{
    if (!selector)
        return;
    for (size_t i = 0; i < selector->steps->len; i++)
        literal_free(selector_step(selector, i)->name);
    g_array_unref(selector->steps);
    g_free(selector);
}

Node *node_new(NodeKind kind, Node *child)
{
    Node *node = g_new0(Node, 1);
    node->kind = kind;
    node->children = g_ptr_array_new();
    if (child)
        g_ptr_array_add(node->children, child);
    return node;
}

Node *node_child(const Node *node, size_t position)
{
    return g_ptr_array_index(node->children, position);
}

void node_free(Node *node)
{
    if (!node)
        return;
    for (size_t i = 0; i < node->children->len; i++)
        node_free(node_child(node, i));
    g_ptr_array_unref(node->children);
    selector_free(node->selector);
    literal_free(node->literal);
    regex_free(node->regex);
    g_free(node->names[0]);
    g_free(node->names[1]);
    g_free(node);
}
