package dev.phonerack.app;

import android.os.Bundle;
import android.os.Process;
import android.widget.TextView;
import dev.phonerack.core.Job;
import dev.phonerack.core.Launch;
import dev.phonerack.core.Preview;
import java.io.IOException;

/** One launch of a job, or its preview, in a process of its own. */
public final class LaunchActivity extends FrontActivity {
  private TextView text;
  private boolean isPreview;
  private volatile boolean isGone;

  @Override
  protected void onCreate(Bundle state) {
    super.onCreate(state);
    int index = getIntent().getIntExtra(JobsActivity.INDEX, JobsActivity.PREVIEW);
    isPreview = index == JobsActivity.PREVIEW;
    text = new TextView(this);
    text.setPadding(32, 96, 32, 32);
    setContentView(text);
    try {
      Job job = Jobs.named(this, getIntent().getStringExtra(JobsActivity.JOB));
      if (state == null) {
        start(job, index);
      } else { // the system has started it again after its process died
        finish();
      }
    } catch (IOException wasRemoved) {
      finish();
    }
  }

  private void start(Job job, int index) {
    DetachedPlatform platform = new DetachedPlatform(this, job, index);
    Runnable work;
    if (isPreview) {
      text.setText(job.title + "\n\nLoading");
      work = () -> Preview.run(job, platform, words -> show(job.title + "\n\n" + words));
    } else {
      // Set once: drawing would disturb the measurement.
      String hint = job.needsUnplugging ? "\nLeave the phone unplugged until the last." : "";
      text.setText(job.title + "\n\nLaunch " + (index + 1) + " of " + job.size() + "." + hint);
      work = () -> new Launch(platform).run(() -> job.request(index, false));
    }
    new Thread(work, "phonerack-launch").start();
  }

  private boolean show(String words) {
    runOnUiThread(() -> text.setText(words));
    return !isGone;
  }

  @Override
  protected void onStop() {
    super.onStop();
    if (isPreview) { // or it would heat the phone unseen, and the next launch would not be fresh
      isGone = true;
      finish();
      Process.killProcess(Process.myPid());
    }
  }
}
