package vphone;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;

/** Android's linker reads packed relocations and glibc's does not, so they are written out. */
final class Relocations {
  private static final int PT_LOAD = 1;
  private static final int PT_DYNAMIC = 2;
  private static final int PT_NOTE = 4;
  private static final long DT_RELA = 7;
  private static final long DT_RELASZ = 8;
  private static final long DT_ANDROID_RELA = 0x60000011;
  private static final long DT_ANDROID_RELASZ = 0x60000012;
  private static final int HEADER_BYTES = 56;
  private static final int ENTRY_BYTES = 24;
  private static final int PAGE_BYTES = 16384;
  private static final int SHARES_INFO = 1;
  private static final int SHARES_STEP = 2;
  private static final int SHARES_ADDEND = 4;
  private static final int HAS_ADDEND = 8;

  private Relocations() {}

  static void unpack(Path library) throws IOException {
    ByteBuffer elf = little(Files.readAllBytes(library));
    if (elf.limit() < 64 || elf.getInt(0) != 0x464c457f || elf.get(4) != 2) {
      return;
    }
    int headers = (int) elf.getLong(32);
    int last = headers + HEADER_BYTES * (elf.getShort(56) - 1);
    int note = 0;
    int dynamic = 0;
    long end = 0;
    for (int at = headers; at <= last; at += HEADER_BYTES) {
      switch (elf.getInt(at)) {
        case PT_LOAD -> end = Math.max(end, elf.getLong(at + 16) + elf.getLong(at + 40));
        case PT_DYNAMIC -> dynamic = (int) elf.getLong(at + 8);
        case PT_NOTE -> note = at;
        default -> {}
      }
    }
    int packed = tag(elf, dynamic, DT_ANDROID_RELA);
    if (packed < 0) {
      return;
    }
    byte[] table = decode(elf.position((int) elf.getLong(packed + 8) + "APS2".length()));
    int offset = (int) pageAbove(elf.limit());
    long address = pageAbove(end);
    ByteBuffer out = little(Arrays.copyOf(elf.array(), offset + table.length)).put(offset, table);
    out.position(packed).putLong(DT_RELA).putLong(address);
    out.position(tag(elf, dynamic, DT_ANDROID_RELASZ)).putLong(DT_RELASZ).putLong(table.length);
    // The table needs a segment, which must be the last. The note's is given up for it.
    out.put(note, elf.array(), last, HEADER_BYTES).position(last).putInt(PT_LOAD).putInt(4);
    for (long field : new long[] {offset, address, address, table.length, table.length}) {
      out.putLong(field);
    }
    Files.write(library, out.putLong(PAGE_BYTES).array());
  }

  private static byte[] decode(ByteBuffer in) {
    ByteBuffer table = little(new byte[ENTRY_BYTES * (int) signed(in)]);
    long place = signed(in);
    long addend = 0;
    while (table.hasRemaining()) {
      long members = signed(in);
      long flags = signed(in);
      Long step = (flags & SHARES_STEP) == 0 ? null : signed(in);
      Long info = (flags & SHARES_INFO) == 0 ? null : signed(in);
      long addends = flags & (HAS_ADDEND | SHARES_ADDEND);
      if (addends < HAS_ADDEND) {
        addend = 0;
      } else if (addends > HAS_ADDEND) {
        addend += signed(in);
      }
      for (; members > 0; members--) {
        place += step == null ? signed(in) : step;
        table.putLong(place).putLong(info == null ? signed(in) : info);
        addend += addends == HAS_ADDEND ? signed(in) : 0;
        table.putLong(addend);
      }
    }
    return table.array();
  }

  /** SLEB128. */
  private static long signed(ByteBuffer in) {
    byte low = in.get();
    return low >= 0 ? (long) low << 57 >> 57 : signed(in) << 7 | low & 0x7f;
  }

  private static int tag(ByteBuffer elf, int dynamic, long wanted) {
    for (int at = dynamic; dynamic > 0 && elf.getLong(at) != 0; at += 16) {
      if (elf.getLong(at) == wanted) {
        return at;
      }
    }
    return -1;
  }

  private static long pageAbove(long size) {
    return (size / PAGE_BYTES + 1) * PAGE_BYTES;
  }

  private static ByteBuffer little(byte[] bytes) {
    return ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN);
  }
}
