package android.os;

import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Stream;

public final class Bundle {
  private final Map<String, String> entries = new TreeMap<>();

  public String getString(String key) {
    return entries.get(key);
  }

  public void putString(String key, String value) {
    entries.put(key, value);
  }

  /** Each key, and then its value. */
  public List<String> words() {
    return entries.entrySet().stream()
        .flatMap(one -> Stream.of(one.getKey(), one.getValue()))
        .toList();
  }

  /** As `am` prints it: sorted, and not escaped. */
  public String lines(String prefix) {
    StringBuilder text = new StringBuilder();
    entries.forEach((key, value) -> text.append(prefix + key + "=" + value + "\n"));
    return text.toString();
  }
}
