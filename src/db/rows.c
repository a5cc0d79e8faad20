#include "db/rows.h"

#include <libpq-fe.h>

int rows_count(const Rows *rows)
{
    return PQntuples(rows);
}

const char *rows_text(const Rows *rows, int row, const char *column)
{
    const int position = PQfnumber(rows, column);
    g_assert(position >= 0 && row < PQntuples(rows));
    return PQgetisnull(rows, row, position) ? NULL : PQgetvalue(rows, row, position);
}

int64_t rows_int(const Rows *rows, int row, const char *column)
{
    const char *text = rows_text(rows, row, column);
    return text ? g_ascii_strtoll(text, NULL, 10) : 0;
}

bool rows_bool(const Rows *rows, int row, const char *column)
{
    return !g_strcmp0(rows_text(rows, row, column), "t");
}

void rows_free(Rows *rows)
{
    PQclear(rows);
}
