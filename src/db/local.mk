liballocd_a_SOURCES += \
	src/db/args.c \
	src/db/args.h \
	src/db/db.c \
	src/db/db.h \
	src/db/migrate.c \
	src/db/migrate.h \
	src/db/mirror_question.c \
	src/db/mirror_question.h \
	src/db/rows.c \
	src/db/rows.h \
	src/db/step.h
