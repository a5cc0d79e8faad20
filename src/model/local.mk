liballocd_a_SOURCES += \
	src/model/shape.c \
	src/model/shape.h \
	src/model/shape_table.h \
	src/model/shapes.h \
	src/model/shapes_alloc.c \
	src/model/shapes_eval.c \
	src/model/shapes_job.c \
	src/model/shapes_resources.c \
	src/model/shapes_service.c \
	src/model/window.c \
	src/model/window.h
