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

  /** Where the launches of one job keep the best limits that their clocks have had. */
  default File clocksFile() {
    return new File(scratchDir(), "best-clocks");
  }

  /** Where the APK's native libraries are, if Android extracted them. */
  File libraryDir();

  Sensors sensors();

  int pid();

  int apiLevel();

  /** Gives the calling thread the priority of every launch, and returns the nice value it has. */
  int takePriority();

  /** Keeps the CPU awake and asks for the activity. Returns whether that soon appeared. */
  boolean askForFront() throws InterruptedException;

  /** Returns whether this became the top app within a few seconds. */
  boolean awaitFront() throws InterruptedException;

  /** Whether this has been the top app ever since {@link #awaitFront}. */
  boolean stayedInFront();

  /** Ends the launch, and with it the process. */
  void finish(boolean hasSamples);
}
