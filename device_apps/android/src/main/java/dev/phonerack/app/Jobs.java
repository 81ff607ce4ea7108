package dev.phonerack.app;

import android.content.Context;
import android.os.Build;
import dev.phonerack.core.Job;
import java.io.File;
import java.io.IOException;
import java.util.List;

/** Where jobs and their results are. The host knows the same places. */
final class Jobs {
  /** Not final, so that a test on a desktop can name another. */
  static File folder = new File("/data/local/tmp/phonerack/jobs");

  private Jobs() {}

  static List<Job> staged(Context context) {
    return Job.staged(folder, context.getPackageName(), results(context));
  }

  static Job named(Context context, String name) throws IOException {
    File results = results(context);
    if (results == null) {
      throw new IOException("the phone's storage is not there. Unlock the phone");
    }
    return new Job(folder, name, results);
  }

  /** A folder that the app may write to and the shell may read, with no permission. */
  @SuppressWarnings("deprecation") // its successor, MediaStore, is not for files like these
  private static File results(Context context) {
    if (Build.VERSION.SDK_INT < 29) {
      return context.getExternalFilesDir(null);
    }
    File[] folders = context.getExternalMediaDirs();
    return folders.length == 0 ? null : folders[0];
  }
}
