package dev.phonerack.app;

import android.app.Instrumentation;
import android.os.Bundle;
import dev.phonerack.core.Launch;
import dev.phonerack.core.Request;

/** The entry point that {@code am instrument} starts. */
public final class Runner extends Instrumentation {
  private String requestPath;

  @Override
  public void onCreate(Bundle arguments) {
    super.onCreate(arguments);
    requestPath = arguments == null ? null : arguments.getString("request");
    start();
  }

  @Override
  public void onStart() {
    new Launch(new AttachedPlatform(this)).run(() -> Request.read(requestPath));
  }
}
