package dev.phonerack.core;

/** Older phones cannot turn off NNAPI's own CPU device, which shows in no profile. */
public final class NnapiRule {
  private static final int MIN_API_LEVEL = 29;

  private NnapiRule() {}

  public static void require(Platform platform) throws Failure {
    if (platform.apiLevel() < MIN_API_LEVEL) {
      throw new Failure(
          "provider",
          "NNAPI's own CPU device can be turned off only from API level "
              + MIN_API_LEVEL
              + ", and this phone has "
              + platform.apiLevel());
    }
  }
}
