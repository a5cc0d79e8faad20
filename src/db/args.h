/* The arguments of a call, as text. NULL is SQL's NULL. */
#pragma once
#include <glib.h>
#include <stdint.h>

typedef struct {
    const char *const *values;
    int count;
} DbArgs;

#define DB_ARGS(...)                                                                               \
    ((DbArgs){(const char *const[]){__VA_ARGS__},                                                  \
              (int)(sizeof((const char *const[]){__VA_ARGS__}) / sizeof(char *))})
#define DB_NO_ARGS ((DbArgs){NULL, 0})

/* Valid until the end of the enclosing block. */
#define DB_INT(number) db_format_int((char[DB_INT_SIZE]){0}, (number))
#define DB_BOOL(truth) ((truth) ? "true" : "false")

enum { DB_INT_SIZE = 24 };
const char *db_format_int(char buffer[DB_INT_SIZE], int64_t number);

/* An array of the strings in a list that ends with NULL. NULL for no list. */
char *db_format_array(const char *const *items);
