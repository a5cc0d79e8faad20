liballocd_a_SOURCES += \
	src/nomad/token_inquiry.c \
	src/nomad/token_inquiry.h
