package vphone;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Random;

/**
 * The scripted truth. The phone draws idle_mw, and load_mw more while the launch's thread is
 * running. Its gauge shows the mean of the last gauge_ms, in the vendor's own unit and sign.
 */
public final class Hardware {
  private static final Random jitter = new Random(0);
  private static Thread worker;
  private static double energyMj = 5_000_000;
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

  /** Returns the thread that was watched before. */
  public static synchronized Thread watch(Thread thread) {
    Thread before = worker;
    worker = thread;
    return before;
  }

  public static synchronized double energyMj() {
    start();
    return energyMj;
  }

  public static synchronized long current() {
    start();
    double milliamps = shownMw * 1000 / number("battery_mv") / number("cells");
    return state("usb_powered").equals("true")
        ? 500_000
        : Math.round(milliamps * number("gauge_per_ma"));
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
    long lastNs = System.nanoTime();
    long shownAtNs = lastNs;
    double shownAtMj = energyMj();
    while (true) {
      pause(2);
      synchronized (Hardware.class) {
        long nowNs = System.nanoTime();
        boolean isBusy = worker.getState() == Thread.State.RUNNABLE;
        energyMj += (idleMw + (isBusy ? loadMw : 0)) * (nowNs - lastNs) / 1e9;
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
