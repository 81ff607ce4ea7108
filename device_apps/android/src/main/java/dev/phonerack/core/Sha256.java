package dev.phonerack.core;

import java.math.BigInteger;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.Locale;

/** A running SHA-256. */
final class Sha256 {
  private final MessageDigest digest;

  Sha256() {
    try {
      digest = MessageDigest.getInstance("SHA-256");
    } catch (NoSuchAlgorithmException e) {
      throw new IllegalStateException(e);
    }
  }

  void update(byte[] data, int length) {
    digest.update(data, 0, length);
  }

  String hex() {
    return String.format(Locale.ROOT, "%064x", new BigInteger(1, digest.digest()));
  }
}
