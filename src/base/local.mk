liballocd_a_SOURCES += \
	src/base/clock.c \
	src/base/clock.h \
	src/base/config_file.c \
	src/base/config_file.h \
	src/base/error.c \
	src/base/error.h \
	src/base/file.c \
	src/base/file.h \
	src/base/id.c \
	src/base/id.h \
	src/base/json.c \
	src/base/json.h \
	src/base/json_text.c \
	src/base/json_text.h \
	src/base/log.c \
	src/base/log.h \
	src/base/resource.c \
	src/base/resource.h \
	src/base/secret.c \
	src/base/secret.h \
	src/base/settings.c \
	src/base/settings.h \
	src/base/text.c \
	src/base/text.h \
	src/base/unix_socket.c \
	src/base/unix_socket.h
