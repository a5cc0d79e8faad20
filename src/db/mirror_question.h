/* How a worker asks `allocd mirror` whether the copy has all that Nomad has, and how that answers.
 * Both go by NOTIFY, so the two need no address of each other. */
#pragma once
#include "base/topic.h"

#include <stdint.h>

#define MIRROR_QUESTIONS "allocd_questions"
#define MIRROR_ANSWERS_CHANNEL "allocd_answers"

/* An answer repeats the nonce, with those of the tables that are up to date. */
typedef struct {
    uint64_t nonce;
    TopicSet tables;
} MirrorQuestion;

/* One notification may carry several, up to this many. */
enum { MOST_QUESTIONS_IN_PAYLOAD = 200 };

void mirror_question_append(GString *payload, MirrorQuestion question);

/* Reads the first of a payload, and moves past it. False if there is none. */
bool mirror_question_next(const char **payload, MirrorQuestion *question);
