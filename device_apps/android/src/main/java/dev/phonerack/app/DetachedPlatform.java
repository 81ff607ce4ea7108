package dev.phonerack.app;

import android.app.Activity;
import android.os.Process;
import dev.phonerack.core.Job;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;

/** A launch of a job. Its messages go to a file, which the host collects. */
final class DetachedPlatform extends AndroidPlatform {
  private static final long FIRST_FRAME_MS = 300;

  private final Activity activity;
  private final Job job;
  private final int index;

  DetachedPlatform(Activity activity, Job job, int index) {
    super(activity);
    this.activity = activity;
    this.job = job;
    this.index = index;
    if (index == 0) {
      clocksFile().delete(); // it is an earlier job's
    }
  }

  @Override
  public void send(String line) {
    append(line + "\n", false);
  }

  @Override
  void showActivity() {} // it is what started the launch

  @Override
  void awaitIdle() throws InterruptedException {
    Thread.sleep(FIRST_FRAME_MS);
  }

  @Override
  void exit(boolean hasSamples) {
    append("", true); // the battery may run out before the host is back
    if (hasSamples) {
      job.partial(index).renameTo(job.whole(index));
    }
    activity.finish();
    Process.killProcess(Process.myPid());
  }

  private void append(String text, boolean syncs) {
    try (FileOutputStream out = new FileOutputStream(job.partial(index), true)) {
      out.write(text.getBytes(StandardCharsets.UTF_8));
      if (syncs) {
        out.getFD().sync();
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
