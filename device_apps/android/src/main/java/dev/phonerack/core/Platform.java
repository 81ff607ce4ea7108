package dev.phonerack.core;

import java.io.File;

/** All that the core needs from Android. */
public interface Platform {
  /** Delivers one protocol message to the host. */
  void send(String line);

  /** Base64 without line breaks. The JDK's own encoder needs API 26. */
  String base64(byte[] data, int length);

  /** A folder that the runner may write to. */
  File scratchDir();

  /** Where the APK's native libraries are, if Android extracted them. */
  File libraryDir();

  Sensors sensors();

  int pid();

  int apiLevel();

  /** Makes this the top app, as far as the system allows, and keeps the CPU awake. */
  void comeToFront() throws InterruptedException;

  /** Whether this has been the top app ever since {@link #comeToFront}. */
  boolean stayedInFront();

  /** Ends the launch, and with it the process. */
  void finish(boolean hasSamples);
}
