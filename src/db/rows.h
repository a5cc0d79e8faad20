/* The result of a call. It does not depend on its connection, and may move between threads. */
#pragma once
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct pg_result Rows;

int rows_count(const Rows *rows);

/* Borrowed: valid until the rows are freed. NULL for SQL's NULL. */
const char *rows_text(const Rows *rows, int row, const char *column);

/* 0 and false for SQL's NULL. */
int64_t rows_int(const Rows *rows, int row, const char *column);
bool rows_bool(const Rows *rows, int row, const char *column);

void rows_free(Rows *rows);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rows, rows_free)
