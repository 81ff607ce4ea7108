package dev.phonerack.core;

import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;

/** Writes a values file, piece by piece, and keeps its digest. */
public final class ValuesWriter {
  static final int MAGIC = 0x31565250; // "PRV1"
  static final byte NONE = 0;
  static final byte TENSOR = 1;
  static final byte SEQUENCE = 2;
  static final byte MAP = 3;
  private static final int ALIGNMENT_BYTES = 64;

  private final OutputStream out;
  private final Sha256 digest = new Sha256();
  private final byte[] block = new byte[8192];
  private long position;

  ValuesWriter(OutputStream out) throws IOException {
    this.out = out;
    number(MAGIC, 4);
  }

  static int padding(long position) {
    return (int) (-position & (ALIGNMENT_BYTES - 1));
  }

  public void beginSet(int count) throws IOException {
    number(count, 4);
  }

  public void text(String text) throws IOException {
    byte[] utf8 = text.getBytes(StandardCharsets.UTF_8);
    number(utf8.length, 4);
    write(utf8, utf8.length);
  }

  public void tensor(Tensor tensor) throws IOException {
    number(TENSOR, 1);
    body(tensor);
  }

  public void beginSequence(int count) throws IOException {
    number(SEQUENCE, 1);
    number(count, 4);
  }

  public void map(Tensor keys, Tensor values) throws IOException {
    number(MAP, 1);
    body(keys);
    body(values);
  }

  String sha256() {
    return digest.hex();
  }

  private void body(Tensor tensor) throws IOException {
    number(tensor.type, 4);
    number(tensor.shape.length, 4);
    for (long size : tensor.shape) {
      number(size, 8);
    }
    if (tensor.strings != null) {
      for (String element : tensor.strings) {
        text(element);
      }
      return;
    }
    ByteBuffer bytes = tensor.bytes;
    number(bytes.remaining(), 8);
    write(new byte[ALIGNMENT_BYTES], padding(position));
    while (bytes.hasRemaining()) {
      int count = Math.min(block.length, bytes.remaining());
      bytes.get(block, 0, count);
      write(block, count);
    }
  }

  private void number(long value, int sizeBytes) throws IOException {
    for (int i = 0; i < sizeBytes; i++) {
      block[i] = (byte) (value >> (8 * i));
    }
    write(block, sizeBytes);
  }

  private void write(byte[] data, int length) throws IOException {
    out.write(data, 0, length);
    digest.update(data, length);
    position += length;
  }
}
