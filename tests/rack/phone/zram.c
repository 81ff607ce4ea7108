/* Preloaded into a runner. It acts out a system that is short of memory: the process gets $ram_kb of RAM, and
   /proc/self/status shows the rest as swapped out. As on a phone with zram, VmHWM knows nothing of that part. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int squeezed(int real, long ram_kb) {
  FILE *status = fdopen(real, "r");
  int shown = memfd_create("status", MFD_CLOEXEC);
  char line[4096];
  long kb, swap_kb = 0;
  while (fgets(line, sizeof line, status) != NULL) {
    if (sscanf(line, "VmHWM: %ld", &kb) == 1) {
      dprintf(shown, "VmHWM:\t%8ld kB\n", kb < ram_kb ? kb : ram_kb);
    } else if (sscanf(line, "VmRSS: %ld", &kb) == 1) {
      swap_kb = kb > ram_kb ? kb - ram_kb : 0;
      dprintf(shown, "VmRSS:\t%8ld kB\n", kb - swap_kb);
    } else if (sscanf(line, "VmSwap: %ld", &kb) == 1) {
      dprintf(shown, "VmSwap:\t%8ld kB\n", kb + swap_kb);
    } else {
      dprintf(shown, "%s", line);
    }
  }
  fclose(status);
  lseek(shown, 0, SEEK_SET);
  return shown;
}

int open64(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  int file = openat(AT_FDCWD, path, flags, va_arg(rest, int));
  va_end(rest);
  int is_status = !strcmp(path, "/proc/self/status") || !strcmp(path, "/proc/thread-self/status");
  return file >= 0 && is_status ? squeezed(file, atol(getenv("ram_kb"))) : file;
}
