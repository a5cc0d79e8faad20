AC_INIT([allocd], [0.1.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_SRCDIR([src/cli/main.c])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AM_PROG_AR
AC_PROG_RANLIB
AC_PROG_SED
PKG_PROG_PKG_CONFIG
AS_IF([test -z "$PKG_CONFIG"], [AC_MSG_ERROR([pkg-config is missing (Debian: pkg-config)])])

dnl ALLOCD_LIBRARY(pkg-config module, Debian package): one run names all that are missing.
AC_DEFUN([ALLOCD_LIBRARY],
    [PKG_CHECK_EXISTS([$1], [modules="$modules $1"], [missing="$missing
  $1 (Debian: $2)"])])
modules=
missing=
ALLOCD_LIBRARY([glib-2.0 >= 2.70], [libglib2.0-dev])
ALLOCD_LIBRARY([json-c >= 0.15], [libjson-c-dev])
ALLOCD_LIBRARY([libpq >= 14], [libpq-dev])
ALLOCD_LIBRARY([fcgi], [libfcgi-dev])
ALLOCD_LIBRARY([libuv >= 1.40], [libuv1-dev])
ALLOCD_LIBRARY([libcrypto >= 3], [libssl-dev])
ALLOCD_LIBRARY([libcurl >= 7.85], [libcurl4-openssl-dev])
ALLOCD_LIBRARY([libmicrohttpd >= 0.9.71], [libmicrohttpd-dev])
ALLOCD_LIBRARY([gnutls], [libgnutls28-dev])
ALLOCD_LIBRARY([libarchive], [libarchive-dev])
ALLOCD_LIBRARY([libjwt >= 1.10.2], [libjwt-dev])
ALLOCD_LIBRARY([libjwt < 3], [libjwt-dev])
ALLOCD_LIBRARY([re2], [libre2-dev])
ALLOCD_LIBRARY([zlib], [zlib1g-dev])
AC_CHECK_LIB([wslay], [wslay_event_recv], [], [missing="$missing
  wslay (Debian: libwslay-dev)"])
AS_IF([test -n "$missing"], [AC_MSG_ERROR([these libraries are missing:$missing])])
PKG_CHECK_MODULES([LIBRARIES], [$modules])
dnl Some releases of RE2 name a C++ standard there, which the C compiler would refuse.
LIBRARIES_CFLAGS=$(echo "$LIBRARIES_CFLAGS" | sed 's/-std=[[^ ]]*//g')

PKG_CHECK_MODULES([CRITERION], [criterion], [criterion=yes],
    [AC_MSG_WARN([criterion is missing (Debian: libcriterion-dev); make check needs it])])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WERROR=-Werror])
AC_SUBST([WERROR])

AC_ARG_WITH([sanitizers],
    [AS_HELP_STRING([--with-sanitizers=LIST], [build with -fsanitize=LIST])],
    [SANITIZE="-fsanitize=$withval -fno-sanitize-recover=all -fno-omit-frame-pointer"])
AC_SUBST([SANITIZE])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
