package dev.phonerack.core;

import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;

/** File helpers. java.nio.file needs API 26. */
public final class Files {
  private Files() {}

  /** Only a real read shows a refusal by SELinux, which the runtime would blame on the model. */
  static void probe(String path) throws Failure {
    try (InputStream in = new FileInputStream(path)) {
      in.read();
    } catch (IOException e) {
      throw new Failure("unreadable", String.valueOf(e.getMessage()));
    }
  }

  static byte[] read(File file) throws IOException {
    try (InputStream in = new FileInputStream(file)) {
      ByteArrayOutputStream out = new ByteArrayOutputStream();
      byte[] block = new byte[8192];
      for (int count; (count = in.read(block)) > 0; ) {
        out.write(block, 0, count);
      }
      return out.toByteArray();
    }
  }

  /** A system file's text, or null where the phone keeps it from apps. */
  public static String textOrNull(String path) {
    try {
      return new String(read(new File(path)), StandardCharsets.UTF_8).trim();
    } catch (IOException e) {
      return null;
    }
  }
}
