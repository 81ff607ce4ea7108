package dev.phonerack.core;

import java.util.concurrent.locks.LockSupport;

/**
 * Calls that fall due on a fixed grid, as a camera's frames do. The grid is absolute, so a late
 * wake-up does not shift later calls. With a period of 0 nothing ever waits.
 */
final class Pace {
  private final long periodNs;
  private long dueAt;

  Pace(long periodNs, long firstInNs) {
    this.periodNs = periodNs;
    dueAt = System.nanoTime() + firstInNs;
  }

  long dueAt() {
    return dueAt;
  }

  /** Sleeps until the next call is due, or until the thread is interrupted. */
  void await() {
    for (long leftNs; (leftNs = dueAt - System.nanoTime()) > 0; ) {
      if (Thread.currentThread().isInterrupted()) {
        return;
      }
      LockSupport.parkNanos(leftNs);
    }
  }

  /** Drops the calls that fell due while this one ran, and returns how many there were. */
  long ended(long endAt) {
    if (periodNs == 0) {
      return 0;
    }
    long dropped = Math.max(endAt - dueAt - 1, 0) / periodNs;
    dueAt += periodNs * (1 + dropped);
    return dropped;
  }

  /** Passes over the calls that fell due while the runner did work of its own. */
  void catchUp() {
    long now = System.nanoTime();
    if (now - dueAt > 0) {
      ended(now);
    }
  }
}
