liballocd_a_SOURCES += \
	src/http/client.c \
	src/http/client.h \
	src/http/reply.c \
	src/http/reply.h \
	src/http/reply_memory.c \
	src/http/reply_memory.h \
	src/http/reply_reader.c \
	src/http/reply_reader.h \
	src/http/request.c \
	src/http/request.h \
	src/http/uri.c \
	src/http/uri.h
