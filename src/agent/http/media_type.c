#include "agent/http/media_type.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

/* In a signature, `?` stands for any byte. */
typedef struct {
    const char *bytes;
    size_t size;
    const char *type;
} Signature;

#define BYTES(text) (text), sizeof(text) - 1

static const Signature signatures[] = {
    {BYTES("%PDF-"), "application/pdf"},
    {BYTES("%!PS-Adobe-"), "application/postscript"},
    {BYTES("\xFE\xFF??"), "text/plain; charset=utf-16be"},
    {BYTES("\xFF\xFE??"), "text/plain; charset=utf-16le"},
    {BYTES("\xEF\xBB\xBF?"), MEDIA_TEXT},
    {BYTES("\0\0\1\0"), "image/x-icon"},
    {BYTES("\0\0\2\0"), "image/x-icon"},
    {BYTES("BM"), "image/bmp"},
    {BYTES("GIF87a"), "image/gif"},
    {BYTES("GIF89a"), "image/gif"},
    {BYTES("RIFF????WEBPVP"), "image/webp"},
    {BYTES("\x89PNG\r\n\x1A\n"), "image/png"},
    {BYTES("\xFF\xD8\xFF"), "image/jpeg"},
    {BYTES("FORM????AIFF"), "audio/aiff"},
    {BYTES("ID3"), "audio/mpeg"},
    {BYTES("OggS\0"), "application/ogg"},
    {BYTES("MThd\0\0\0\6"), "audio/midi"},
    {BYTES("RIFF????AVI "), "video/avi"},
    {BYTES("RIFF????WAVE"), "audio/wave"},
    {BYTES("\0\0\0?ftypmp4"), "video/mp4"},
    {BYTES("\x1A\x45\xDF\xA3"), "video/webm"},
    {BYTES("\0\1\0\0"), "font/ttf"},
    {BYTES("OTTO"), "font/otf"},
    {BYTES("ttcf"), "font/collection"},
    {BYTES("wOFF"), "font/woff"},
    {BYTES("wOF2"), "font/woff2"},
    {BYTES("\x1F\x8B\x08"), "application/x-gzip"},
    {BYTES("PK\3\4"), "application/zip"},
    {BYTES("Rar!\x1A\7"), "application/x-rar-compressed"},
    {BYTES("\0asm"), "application/wasm"},
};

static bool has_signature(const char *start, size_t size, const Signature *signature)
{
    for (size_t i = 0; i < signature->size; i++)
        if (i == size || (signature->bytes[i] != '?' && signature->bytes[i] != start[i]))
            return false;
    return true;
}

static const char *markup_type(const char *start, size_t size)
{
    static const char *const tags[] = {"<!DOCTYPE HTML",
                                       "<HTML",
                                       "<HEAD",
                                       "<SCRIPT",
                                       "<IFRAME",
                                       "<H1",
                                       "<DIV",
                                       "<FONT",
                                       "<TABLE",
                                       "<A",
                                       "<STYLE",
                                       "<TITLE",
                                       "<B",
                                       "<BODY",
                                       "<BR",
                                       "<P",
                                       "<!--"};
    g_autofree char *text = g_strchug(g_strndup(start, size));
    for (size_t i = 0; i < G_N_ELEMENTS(tags); i++)
        if (!g_ascii_strncasecmp(text, tags[i], strlen(tags[i])) &&
            strspn(text + strlen(tags[i]), " >"))
            return "text/html; charset=utf-8";
    return g_str_has_prefix(text, "<?xml") ? "text/xml; charset=utf-8" : NULL;
}

const char *media_type_of(const char *start, size_t size)
{
    const char *markup = markup_type(start, size);
    if (markup)
        return markup;
    for (size_t i = 0; i < G_N_ELEMENTS(signatures); i++)
        if (has_signature(start, size, &signatures[i]))
            return signatures[i].type;
    for (size_t i = 0; i < size; i++)
        if ((unsigned char)start[i] < ' ' && (!start[i] || !strchr("\t\n\f\r\x1B", start[i])))
            return MEDIA_BINARY;
    return MEDIA_TEXT;
}
