/* work MS MB: touches that much memory, and ends that long after it began. It prints its time to stderr.
 *
 * On a virtual phone, it tells the stand-in for the battery when it was busy.
 */
#include <endian.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static int64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  int64_t began_ns = now_ns(), size_bytes = atoll(argv[2]) * 1000000;
  volatile char *memory = malloc(size_bytes + 1);
  for (int64_t at = 0; at < size_bytes; at += 4096) memory[at] = 1;
  while (now_ns() - began_ns < atoll(argv[1]) * 1000000) {
  }
  uint64_t span[] = {htobe64(began_ns), htobe64(now_ns())};
  FILE *busy = fopen("/data/vphone/busy", "a");
  if (busy) fwrite(span, sizeof span, 1, busy);
  fprintf(stderr, "decode: %.3f ms\n", (now_ns() - began_ns) / 1e6);
  return 0;
}
