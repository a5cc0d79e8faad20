#include "db/mirror_question.h"

#include <inttypes.h>

void mirror_question_append(GString *payload, MirrorQuestion question)
{
    g_string_append_printf(payload, "%" PRIx64 " %" PRIx64 " ", question.nonce,
                           (uint64_t)question.tables);
}

bool mirror_question_next(const char **payload, MirrorQuestion *question)
{
    char *end = NULL;
    question->nonce = g_ascii_strtoull(*payload, &end, 16);
    question->tables = g_ascii_strtoull(end, &end, 16);
    *payload = end;
    return question->nonce != 0;
}
