/* The declaration of a command's settings and operands. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

typedef enum { SETTING_TEXT, SETTING_NUMBER, SETTING_DURATION, SETTING_SWITCH } SettingKind;

typedef struct {
    const char *name; /* the flag, without its dashes */
    SettingKind kind;
    const char *placeholder; /* for --help */
    const char *help;
    const char *fallback; /* the default, or NULL */
    int64_t least, most;  /* of a number or a duration */
    bool required;
} Setting;

/* What one command accepts. */
typedef struct {
    const char *name;
    const char *operands; /* for --help; NULL if it takes none */
    const char *summary;
    const Setting *settings; /* ends with a zeroed entry */
} Usage;
