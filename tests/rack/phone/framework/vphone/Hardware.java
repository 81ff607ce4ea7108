package vphone;

import java.io.FileOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;

/**
 * The scripted truth. The phone draws idle_mw, and load_mw more while the launch's thread is
 * running. Its gauge shows the mean of the last gauge_ms, in the vendor's own unit and sign. Its
 * rails are read by another process, PowerTrace, so the times at which it was busy go to a file.
 */
public final class Hardware {
  /** The phone has slept for this long, so CLOCK_BOOTTIME is that far ahead of System.nanoTime. */
  public static final long SUSPENDED_NS = number("suspended_s") * 1_000_000_000L;

  private static final String BUSY_FILE = "/data/vphone/busy";
  private static final int DIE_POLL_MS = 50;
  private static final Random jitter = new Random(0);
  private static Thread worker;
  private static double energyMj;
  private static double shownMw;
  private static boolean isRunning;

  private Hardware() {}

  /** One of the values of vphone-state, as it is now. */
  public static String state(String name) {
    String value = System.getenv(name);
    try {
      if (Files.exists(Paths.get("/data/vphone/state"))) {
        for (String word :
            Files.readString(Paths.get("/data/vphone/state"))
                .replaceAll("'[^']*'", "")
                .split("\\s+")) {
          value = word.startsWith(name + "=") ? word.substring(name.length() + 1) : value;
        }
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return value;
  }

  public static int number(String name) {
    return Integer.parseInt(state(name));
  }

  public static synchronized void watch(Thread thread) {
    worker = thread;
  }

  /** The die gets hot once the launch's thread has been busy for die_hot_after_ms on end. */
  static void watchDie() {
    if (state("die_hot_after_ms").isEmpty()) {
      return;
    }
    int hotAfterMs = number("die_hot_after_ms");
    Runnable heat =
        () -> {
          for (int busyMs = 0; busyMs < hotAfterMs; pause(DIE_POLL_MS)) {
            busyMs = isWorkerBusy() ? busyMs + DIE_POLL_MS : 0;
          }
          AppProcess.clocks("heat");
        };
    new Thread(heat, "die").start();
  }

  private static synchronized boolean isWorkerBusy() {
    return worker != null && worker.getState() == Thread.State.RUNNABLE;
  }

  public static synchronized long current() {
    start();
    return shown(shownMw);
  }

  /** The current that the gauge shows for this power. */
  static long shown(double drawnMw) {
    int voltage = number("battery_mv"); // some phones give it in whole volts
    double milliamps = drawnMw / (voltage < 1000 ? voltage : voltage / 1000.0) / number("cells");
    return state("usb_powered").equals("true")
        ? 500_000
        : Math.round(milliamps * number("gauge_per_ma"));
  }

  /** The start and end, by System.nanoTime, of each span in which a launch drew load_mw. */
  static List<long[]> busySpans() throws IOException {
    List<long[]> spans = new ArrayList<>();
    if (Files.exists(Paths.get(BUSY_FILE))) {
      ByteBuffer file = ByteBuffer.wrap(Files.readAllBytes(Paths.get(BUSY_FILE)));
      while (file.remaining() >= 16) {
        spans.add(new long[] {file.getLong(), file.getLong()});
      }
    }
    return spans;
  }

  private static void noteBusy(long fromNs, long toNs) {
    try (FileOutputStream file = new FileOutputStream(BUSY_FILE, true)) {
      file.write(ByteBuffer.allocate(16).putLong(fromNs).putLong(toNs).array());
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static void start() {
    if (!isRunning) {
      isRunning = true;
      shownMw = number("idle_mw");
      worker =
          worker == null ? Thread.currentThread() : worker; // a job's launch is the first to ask
      new Thread(Hardware::run, "hardware").start();
    }
  }

  private static void run() {
    double idleMw = number("idle_mw");
    double loadMw = number("load_mw");
    long periodNs = number("gauge_ms") * 1_000_000L;
    boolean hasRails = !state("rails").isEmpty();
    long lastNs = System.nanoTime();
    long shownAtNs = lastNs;
    double shownAtMj = 0;
    while (true) {
      pause(2);
      synchronized (Hardware.class) {
        long nowNs = System.nanoTime();
        boolean isBusy = isWorkerBusy();
        energyMj += (idleMw + (isBusy ? loadMw : 0)) * (nowNs - lastNs) / 1e9;
        if (isBusy && hasRails) {
          noteBusy(lastNs, nowNs);
        }
        lastNs = nowNs;
        if (periodNs > 0 && nowNs - shownAtNs >= periodNs) {
          shownMw =
              (energyMj - shownAtMj) * 1e9 / (nowNs - shownAtNs) + 40 * (jitter.nextDouble() - 0.5);
          shownAtNs = nowNs;
          shownAtMj = energyMj;
        }
      }
    }
  }

  public static void pause(long ms) {
    try {
      Thread.sleep(ms);
    } catch (InterruptedException e) {
      throw new IllegalStateException(e);
    }
  }
}
