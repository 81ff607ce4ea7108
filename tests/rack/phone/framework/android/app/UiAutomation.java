package android.app;

import android.os.ParcelFileDescriptor;
import java.io.IOException;
import vphone.Hardware;

public final class UiAutomation {
  /** As on Android, the command is split at spaces, and no shell reads it. */
  public ParcelFileDescriptor executeShellCommand(String command) {
    ProcessBuilder builder = new ProcessBuilder(command.split(" "));
    builder.environment().put("rails_mj", Long.toString(Math.round(Hardware.energyMj())));
    Thread worker = Hardware.watch(new Thread()); // this is the shell's work, not the model's
    try {
      Process process = builder.start();
      process.waitFor();
      return new ParcelFileDescriptor(process.getInputStream());
    } catch (IOException | InterruptedException e) {
      throw new IllegalStateException(e);
    } finally {
      Hardware.watch(worker);
    }
  }
}
