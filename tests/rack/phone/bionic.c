/* Where Android's C library and system libraries are not glibc. ../bionic.py passes every other call on to glibc. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define BIONIC_FILE_BYTES 152
#define TRACE "/data/vphone/trace"

/* Bionic's three standard streams are an array of its own FILE. All of them go to the log. */
char android___sF[3][BIONIC_FILE_BYTES];
void *android_stderr = android___sF[2];

static FILE *stream(void *file) {
  for (int i = 0; i < 3; i++) {
    if (file == android___sF[i]) return stderr;
  }
  return file;
}

int android_fflush(void *file) { return fflush(stream(file)); }
int android_fputc(int character, void *file) { return fputc(character, stream(file)); }
int android_vfprintf(void *file, const char *format, va_list rest) { return vfprintf(stream(file), format, rest); }

size_t android_fwrite(const void *data, size_t size, size_t count, void *file) {
  return fwrite(data, size, count, stream(file));
}

int android_fprintf(void *file, const char *format, ...) {
  va_list rest;
  va_start(rest, format);
  int written = vfprintf(stream(file), format, rest);
  va_end(rest);
  return written;
}

int *android___errno(void) { return &errno; }
size_t android___strlen_chk(const char *text) { return strlen(text); }
ssize_t android___write_chk(int file, const void *data, size_t size) { return write(file, data, size); }
char *android___gnu_strerror_r(int number, char *text, size_t size) { return strerror_r(number, text, size); }
void android_android_set_abort_message(const char *text) { fprintf(stderr, "Abort message: '%s'\n", text); }

long android_sysconf(int name) {
  enum { PAGESIZE = 0x27, PAGE_SIZE, NPROCESSORS_CONF = 0x60, NPROCESSORS_ONLN };
  switch (name) {
    case PAGESIZE:
    case PAGE_SIZE:
      return sysconf(_SC_PAGESIZE);
    case NPROCESSORS_CONF:
    case NPROCESSORS_ONLN:
      return sysconf(_SC_NPROCESSORS_ONLN);
    default:
      return -1;
  }
}

/* An app has the phone's state as its environment. Without an API level, the Interpreter silently leaves out XNNPACK. */
int android___system_property_get(const char *name, char *value) {
  const char *found = !strcmp(name, "ro.build.version.sdk") ? getenv("api_level")
                      : !strcmp(name, "debug.tflite.trace") ? getenv("debug_tflite_trace")
                                                            : NULL;
  return sprintf(value, "%.91s", found ? found : "");
}

int android___android_log_write(int priority, const char *tag, const char *text) {
  return fprintf(stderr, "%s: %s\n", tag, text);
}

int android___android_log_vprint(int priority, const char *tag, const char *format, va_list rest) {
  char line[1024];
  vsnprintf(line, sizeof line, format, rest);
  return android___android_log_write(priority, tag, line);
}

int android___android_log_print(int priority, const char *tag, const char *format, ...) {
  va_list rest;
  va_start(rest, format);
  int written = android___android_log_vprint(priority, tag, format, rest);
  va_end(rest);
  return written;
}

/* The file is there while the stand-in for atrace records. Its lines are those of the kernel's trace buffer. */
static int trace(void) {
  static int file = -2;
  return file == -2 ? file = open(TRACE, O_WRONLY | O_APPEND) : file;
}

static void mark(char kind, const char *bar, const char *section) {
  struct timespec now;
  clock_gettime(CLOCK_BOOTTIME, &now);
  dprintf(trace(), "%16s-%-7d (%7d) [000] ..... %5ld.%06ld: tracing_mark_write: %c|%d%s%s\n", "<...>", gettid(),
          getpid(), now.tv_sec, now.tv_nsec / 1000, kind, getpid(), bar, section);
}

bool ATrace_isEnabled(void) { return trace() >= 0; }
void ATrace_beginSection(const char *section) { mark('B', "|", section); }
void ATrace_endSection(void) { mark('E', "", ""); }
