/* A filter's life: parsed by filter/syntax.c, then checked by filter/check.c. */
#include "model/filter/filter.h"

#include "model/filter/tree.h"

Filter *filter_new(const char *text, const Shape *shape, GError **error)
{
    g_autoptr(Filter) filter = g_new0(Filter, 1);
    filter->shape = shape;
    filter->root = syntax_parse(text, error);
    if (!filter->root || !check_tree(filter->root, shape, error))
        return NULL;
    return g_steal_pointer(&filter);
}

void filter_free(Filter *filter)
{
    if (filter)
        node_free(filter->root);
    g_free(filter);
}
