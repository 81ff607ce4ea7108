package vphone;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.util.List;

/**
 * Prints the trace that Perfetto's android.power source would have recorded of the scripted truth.
 * Arguments: the Unix times in seconds at which the trace began and ended, and battery_poll_ms.
 *
 * <p>The field numbers are those of Perfetto's trace_packet.proto, power_rails.proto and
 * battery_counters.proto.
 */
public final class PowerTrace {
  private static final int MONOTONIC = 3;
  private static final int BOOTTIME = 6;
  private static final long MS = 1_000_000;

  /** A Pixel has two meters, which are read one after the other, each with its own time. */
  private record Rail(String name, String subsystem, double ofIdle, double ofLoad, long lagMs) {}

  private static final List<Rail> RAILS =
      List.of(
          new Rail("S2M_VDD_CPUCL2", "CPU(BIG)", 0.1, 0.75, 0),
          new Rail("S1M_VDD_MIF", "MIF", 0.2, 0.25, 0),
          new Rail("VSYS_PWR_DISPLAY", "Display", 0.7, 0, 3));

  private PowerTrace() {}

  public static void main(String[] args) throws IOException {
    long beganNs = monotonicNs(args[0]);
    long endedNs = monotonicNs(args[1]);
    long pollNs = Math.max(100, Long.parseLong(args[2])) * MS; // Perfetto polls no faster
    List<long[]> busy = Hardware.busySpans();
    double idleMw = Hardware.number("idle_mw");
    double loadMw = Hardware.number("load_mw");

    Message trace = new Message().add(1, clocks(beganNs));
    trace.add(1, new Message().add(10, 2).add(13, 1)); // the sequence's state is cleared
    for (long tickNs = beganNs; tickNs <= endedNs; tickNs += pollNs - tickNs % pollNs) {
      Message rails = new Message();
      for (int i = 0; tickNs == beganNs && i < RAILS.size(); i++) {
        Rail rail = RAILS.get(i);
        rails.add(1, new Message().add(1, i).add(2, rail.name).add(3, rail.subsystem).add(4, 0));
      }
      for (int i = 0; i < RAILS.size(); i++) {
        Rail rail = RAILS.get(i);
        long atNs = tickNs + (1 + rail.lagMs) * MS;
        long busyNs = busyNs(busy, atNs);
        long energyUj = (long) ((rail.ofIdle * idleMw * atNs + rail.ofLoad * loadMw * busyNs) / MS);
        long atMs = (atNs + Hardware.SUSPENDED_NS) / MS;
        rails.add(2, new Message().add(1, i).add(2, atMs).add(3, energyUj));
      }
      Message packet = new Message().add(8, tickNs + Hardware.SUSPENDED_NS);
      if (!System.getenv("rails").isEmpty()) {
        trace.add(1, packet.add(10, 2).add(13, 2).add(40, rails));
      }
      if (System.getenv("has_current") != null) {
        double share = (double) (busyNs(busy, tickNs) - busyNs(busy, tickNs - pollNs)) / pollNs;
        long current = Hardware.shown(idleMw + loadMw * share + tickNs / pollNs % 3);
        Message battery = new Message().add(3, current);
        trace.add(1, new Message().add(8, tickNs + Hardware.SUSPENDED_NS).add(38, battery));
      }
    }
    trace.bytes.writeTo(System.out);
    System.out.flush();
  }

  private static long busyNs(List<long[]> spans, long untilNs) {
    return spans.stream()
        .mapToLong(span -> Math.max(0, Math.min(span[1], untilNs) - span[0]))
        .sum();
  }

  private static long monotonicNs(String unixSeconds) {
    Instant now = Instant.now();
    double agoS = now.getEpochSecond() + now.getNano() / 1e9 - Double.parseDouble(unixSeconds);
    return System.nanoTime() - (long) (agoS * 1e9);
  }

  private static Message clocks(long monotonicNs) {
    Message snapshot =
        new Message()
            .add(1, new Message().add(1, BOOTTIME).add(2, monotonicNs + Hardware.SUSPENDED_NS))
            .add(1, new Message().add(1, MONOTONIC).add(2, monotonicNs));
    return new Message().add(10, 1).add(6, snapshot);
  }

  /** A protobuf message, as it is on the wire. */
  private static final class Message {
    final ByteArrayOutputStream bytes = new ByteArrayOutputStream();

    Message add(int field, long number) {
      varint(field << 3);
      varint(number);
      return this;
    }

    Message add(int field, String text) {
      return add(field, text.getBytes(StandardCharsets.UTF_8));
    }

    Message add(int field, Message inner) {
      return add(field, inner.bytes.toByteArray());
    }

    private Message add(int field, byte[] content) {
      varint(field << 3 | 2);
      varint(content.length);
      bytes.writeBytes(content);
      return this;
    }

    private void varint(long number) {
      for (; number >>> 7 != 0; number >>>= 7) {
        bytes.write((int) (number & 0x7f | 0x80));
      }
      bytes.write((int) number);
    }
  }
}
