package dev.phonerack.app;

import android.app.Instrumentation;
import android.os.Bundle;
import android.system.ErrnoException;
import android.system.Os;
import dev.phonerack.core.Launch;
import dev.phonerack.ort.OrtBackend;

/** The entry point that {@code am instrument} starts. */
public final class Runner extends Instrumentation {
  private String requestPath;

  @Override
  public void onCreate(Bundle arguments) {
    super.onCreate(arguments);
    requestPath = arguments == null ? null : arguments.getString("request");
    try {
      // Before any class of the runtime is touched: it reads this once, as it starts.
      Os.setenv("ORT_DISABLE_TELEMETRY", "1", true);
      // Where a Qualcomm NPU looks for its half of QNN's libraries.
      String libraries = getTargetContext().getApplicationInfo().nativeLibraryDir;
      Os.setenv(
          "ADSP_LIBRARY_PATH",
          libraries + ";/vendor/lib/rfsa/adsp;/system/lib/rfsa/adsp;/vendor/dsp;/dsp",
          true);
    } catch (ErrnoException e) {
      throw new IllegalStateException("cannot set the environment", e);
    }
    start();
  }

  @Override
  public void onStart() {
    new Launch(new AndroidPlatform(this), new OrtBackend()).run(requestPath);
  }
}
