#include "base/regex.h"

#include <cstdint>
#include <re2/re2.h>

struct Regex : RE2 {
    using RE2::RE2;
};

Regex *regex_new(const char *pattern, size_t size)
{
    RE2::Options options(RE2::Quiet);
    options.set_max_mem(1 << 20);
    options.set_never_capture(true);

    std::string text(pattern, size);
    Regex *regex = new Regex(text, options);

    /* Go also writes a named group as (?<name>...), which RE2 reads only since 2023. */
    if (regex->error_code() == RE2::ErrorBadPerlOp &&
        RE2::GlobalReplace(&text, R"(\(\?<(\w+)>)", R"((?P<\1>)")) {
        delete regex;
        regex = new Regex(text, options);
    }
    return regex;
}

void regex_free(Regex *regex)
{
    delete regex;
}

const char *regex_problem(const Regex *regex)
{
    return regex->ok() ? nullptr : regex->error().c_str();
}

size_t regex_size(const Regex *regex)
{
    if (regex->error_code() == RE2::ErrorPatternTooLarge)
        return SIZE_MAX;
    return regex->ok() ? regex->ProgramSize() : 0;
}

bool regex_search(const Regex *regex, const char *text, size_t size)
{
    return RE2::PartialMatch(re2::StringPiece(text, size), *regex);
}
