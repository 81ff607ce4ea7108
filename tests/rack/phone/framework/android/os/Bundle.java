package android.os;

import java.util.Map;
import java.util.TreeMap;

public final class Bundle {
  private final Map<String, String> entries = new TreeMap<>();

  public String getString(String key) {
    return entries.get(key);
  }

  public void putString(String key, String value) {
    entries.put(key, value);
  }

  /** As `am` prints it: sorted, and not escaped. */
  public String lines(String prefix) {
    StringBuilder text = new StringBuilder();
    entries.forEach((key, value) -> text.append(prefix + key + "=" + value + "\n"));
    return text.toString();
  }
}
