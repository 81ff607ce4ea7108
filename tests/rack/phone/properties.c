/* Preloaded into adbd. Off Android its properties live in a map that nothing fills, and only a property can
   make it listen on a unix socket. VPHONE_PROPERTIES holds one key=value per line. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int __system_property_set(const char *key, const char *value);

__attribute__((constructor)) static void set_properties(void) {
  const char *given = getenv("VPHONE_PROPERTIES");
  if (given == NULL) _exit(1); /* or adbd would listen on every address */
  for (char *line = strtok(strdup(given), "\n"); line != NULL; line = strtok(NULL, "\n")) {
    char *equals = strchr(line, '=');
    if (equals == NULL) _exit(1);
    *equals = '\0';
    if (__system_property_set(line, equals + 1) != 0) _exit(1);
  }
  /* The shells that adbd starts must not inherit these. */
  unsetenv("VPHONE_PROPERTIES");
  unsetenv("LD_PRELOAD");
  unsetenv("LD_LIBRARY_PATH");
}
